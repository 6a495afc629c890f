#include "server/batch/results.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>

#include "base/errors.h"
#include "base/system.h"
#include "server/batch/line_reader.h"

namespace plimsoll::server {
namespace {

constexpr std::string_view kLineStart = R"({"id":"batch_req_)";
constexpr size_t kIdDigits = 16;

}  // namespace

Result<std::unique_ptr<Results>> Results::open(const std::string& path) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  if (file < 0) return failed("cannot write to {}: {}; give another --output", path, describe_errno(errno));
  std::unique_ptr<Results> results(new Results(path, file));
  if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return failed("another batch is writing to {}; wait for it, or give another --output", path);
  TRY(results->read_earlier());
  return results;
}

Results::~Results() { close(file_); }

Status Results::read_earlier() {
  TRY_ASSIGN(LineReader reader, LineReader::open(path_));
  while (true) {
    TRY_ASSIGN(const std::optional<LineReader::Line> line, reader.next(Bytes(kLineStart.size() + kIdDigits)));
    if (!line) break;
    const std::string_view text = line->text;
    if (!line->is_ended && (text.starts_with(kLineStart) || kLineStart.starts_with(text))) break;
    uint64_t id = 0;
    if (!text.starts_with(kLineStart) || text.size() != kLineStart.size() + kIdDigits ||
        std::from_chars(text.begin() + kLineStart.size(), text.end(), id, 16).ptr != text.end()) {
      return bad_usage("line {} of {} is no result of a batch; give another --output", line->number, path_);
    }
    earlier_.insert(id);
    size_ = reader.offset();
  }
  if (ftruncate(file_, static_cast<off_t>(size_)) == 0) return {};
  return failed("cannot write to {}: {}", path_, describe_errno(errno));
}

Status Results::add(uint64_t id, const std::string& custom_id, const HttpResponse& response) {
  return add_line(id, custom_id, [&](JsonWriter& json, ByteSink sink) {
    json.field("error", nullptr).object("response").field("status_code", response.status);
    json.field("request_id", fmt::format("{:016x}", id)).key("body").raw("").flush();
    response.write_body(sink);
  });
}

Status Results::add(uint64_t id, const std::string& custom_id, const Failure& failure) {
  return add_line(id, custom_id, [&](JsonWriter& json, ByteSink) {
    json.object("error")
        .field("code", failure.code())
        .field("message", failure.message)
        .end()
        .field("response", nullptr);
  });
}

Status Results::add_line(uint64_t id, const std::string& custom_id,
                         FunctionRef<void(JsonWriter&, ByteSink)> write_rest) {
  uint64_t end = size_;
  int error = 0;
  const auto put = [&](std::string_view bytes) {
    while (!bytes.empty() && error == 0) {
      const ssize_t count = pwrite(file_, bytes.data(), bytes.size(), static_cast<off_t>(end));
      if (count < 0 && errno != EINTR) error = errno;
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
      end += std::max<ssize_t>(count, 0);
    }
    return error == 0;
  };
  // A call's arguments are as the model wrote them, with any line ends between their tokens.
  const auto put_in_line = [&](std::string_view bytes) {
    std::string piece(bytes);
    std::ranges::replace(piece, '\n', ' ');
    return put(piece);
  };
  JsonWriter json(put);
  json.object().field("id", fmt::format("batch_req_{:016x}", id));
  custom_id.empty() ? json.field("custom_id", nullptr) : json.field("custom_id", custom_id);
  write_rest(json, put_in_line);
  json.end_line();
  if (error == 0 && !flush_and_drop_pages(file_)) error = errno;
  if (error != 0) return failed("cannot write to {}: {}", path_, describe_errno(error));
  size_ = end;
  return {};
}

}  // namespace plimsoll::server

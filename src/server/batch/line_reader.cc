#include "server/batch/line_reader.h"

#include <sys/stat.h>

#include <cerrno>

#include "base/errors.h"
#include "base/system.h"

namespace plimsoll::server {

Result<LineReader> LineReader::open(const std::string& path) {
  struct stat facts = {};
  if (stat(path.c_str(), &facts) == 0 && !S_ISREG(facts.st_mode))
    return bad_usage("{} is not a plain file, and a batch reads it more than once; save it to one", path);
  File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) return bad_usage("cannot open {}: {}", path, describe_errno(errno));
  expect_random_reads(fileno(file.get()));
  return LineReader(path, std::move(file));
}

Result<std::optional<LineReader::Line>> LineReader::next(Bytes most) {
  constexpr uint64_t kBytesBetweenDrops = 256 << 10;
  while (std::feof(file_.get()) == 0) {
    Line line{.number = ++lines_};
    for (int byte = 0; !line.is_ended && (byte = getc_unlocked(file_.get())) != EOF;) {
      if (++offset_ % kBytesBetweenDrops == 0) drop_cached_pages(fileno(file_.get()));
      line.is_ended = byte == '\n';
      if (!line.is_ended && Bytes(++line.size) <= most) line.text += static_cast<char>(byte);
    }
    if (std::ferror(file_.get()) != 0) return failed("cannot read {}: {}", path_, describe_errno(errno));
    if (line.number == 1 && line.text.find('\0') != std::string::npos)
      return bad_usage("{} is not UTF-8 text. It was probably saved as UTF-16; save it as UTF-8", path_);
    if (line.number == 1 && line.text.starts_with("\xEF\xBB\xBF")) line.text.erase(0, 3);
    if (line.text.ends_with('\r')) line.text.pop_back();
    if (line.text.find_first_not_of(" \t") != std::string::npos || Bytes(line.size) > most)
      return std::optional(std::move(line));
  }
  drop_cached_pages(fileno(file_.get()));
  return std::optional<Line>();
}

}  // namespace plimsoll::server

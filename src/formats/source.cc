#include "formats/source.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "base/errors.h"
#include "base/system.h"
#include "formats/paths.h"
#include "formats/text_file.h"

namespace plimsoll {
namespace {

constexpr size_t kMostFilesInFolder = 1 << 17;
constexpr size_t kMostBytesCached = 2 << 20;
constexpr size_t kSpareCapacity = 64;

Error unreadable(const std::string& path) {
  const int number = errno;
  // A snapshot that was copied out of a hub's cache is all such links.
  std::array<char, PATH_MAX> target{};
  if (number == ENOENT && readlink(path.c_str(), target.data(), target.size() - 1) > 0) {
    return bad_model("{}: a link to {:?}, which is missing; copy with `cp -L`, or download it again", path,
                     std::string_view(target.data()));
  }
  Error error = bad_model("{}: {}", path, describe_errno(number));
  if (number == EIO || number == EMFILE || number == ENFILE || number == ENOMEM) error.kind = ErrorKind::kFailed;
  return error;
}

Status read_uncached(int file, const std::string& path, uint64_t offset, std::span<std::byte> out) {
  expect_random_reads(file);
  while (!out.empty()) {
    const ssize_t got = pread(file, out.data(), std::min(out.size(), kMostBytesCached), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return unreadable(path);
    if (got == 0) return bad_model("{}: truncated: nothing at byte {}; download it again", path, offset);
    const auto count = static_cast<size_t>(got);
    drop_cached_pages(file, offset, count + kMostUnaskedBytes);
    offset += count;
    out = out.subspan(count);
  }
  return {};
}

class LocalFiles final : public Source {
 public:
  bool is_folder(const std::string& path) const override {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
  }

  Result<std::vector<std::string>> list(const std::string& folder) const override {
    const auto close_listing = [](DIR* open) { closedir(open); };
    const std::unique_ptr<DIR, decltype(close_listing)> listing(opendir(folder.c_str()));
    if (!listing) return unreadable(folder);
    std::vector<std::string> names;
    while (const dirent* entry = readdir(listing.get())) {
      if (names.size() == kMostFilesInFolder) return bad_model("{}: over {} files", folder, kMostFilesInFolder);
      if (!is_folder(join_path(folder, entry->d_name))) names.emplace_back(entry->d_name);
    }
    std::ranges::sort(names);
    return names;
  }

  Result<uint64_t> size(const std::string& path) const override {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return unreadable(path);
    if (!S_ISREG(status.st_mode)) return bad_model("{}: not a regular file", path);
    return static_cast<uint64_t>(status.st_size);
  }

  Status read(const std::string& path, uint64_t offset, std::span<std::byte> out) const override {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // a pipe must not hang us
    if (file < 0) return unreadable(path);
    Status status = read_uncached(file, path, offset, out);
    close(file);
    return status;
  }
};

}  // namespace

std::shared_ptr<const Source> local_files() {
  static const auto files = std::make_shared<LocalFiles>();
  return files;
}

Result<std::string> read_range(const Source& source, const FileRange& range) {
  std::string bytes;
  bytes.reserve(range.size + kSpareCapacity);
  bytes.resize(range.size);
  TRY(source.read(range.path, range.offset, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

Result<std::string> read_text_file(const Source& source, const std::string& path, uint64_t most_bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  TRY_ASSIGN(const uint64_t size, source.size(path));
  if (size > most_bytes) return bad_model("{}: is {}; the limit is {}", path, Bytes(size), Bytes(most_bytes));
  TRY_ASSIGN(std::string text, read_range(source, {path, 0, size}));
  TRY(check_start_of_text(text, path));
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

Status refuse_lfs_pointer(std::string_view first_bytes, const std::string& path) {
  if (!first_bytes.starts_with("version https://git-lfs")) return {};
  return bad_model("{}: a Git LFS pointer, not the file itself; run `git lfs pull` in its folder", path);
}

}  // namespace plimsoll

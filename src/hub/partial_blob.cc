#include "hub/partial_blob.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "formats/paths.h"
#include "hub/text.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".incomplete";
constexpr std::string_view kOwnMark = ".plimsoll1-";
constexpr size_t kRandomMarkDigits = 8;
constexpr uint64_t kLargestBlockBytes = 128 << 10;

struct Leftover {
  std::string path;
  uint64_t whole_bytes;
};

std::string own_path(const std::string& blob_path, uint64_t whole_bytes) {
  return blob_path + std::string(kOwnMark) + std::to_string(whole_bytes) + std::string(kExtension);
}

// Most programs append, but hf_xet writes out of order. The block before a hole may be filled only in part.
uint64_t bytes_before_any_hole(const std::string& path, uint64_t size) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const auto hole = static_cast<uint64_t>(lseek(file, 0, SEEK_HOLE));
  close(file);
  return hole < size ? hole - std::min(hole, kLargestBlockBytes) : size;
}

// `mark` is what stands between the hash and the extension. huggingface_hub puts nothing there, or random digits.
std::optional<uint64_t> whole_bytes_of(const std::string& path, std::string_view mark, uint64_t size) {
  if (mark.empty() || (mark.starts_with('.') && is_hex(mark.substr(1), kRandomMarkDigits))) {
    return bytes_before_any_hole(path, size);
  }
  if (!mark.starts_with(kOwnMark)) return std::nullopt;
  uint64_t stated = 0;
  std::from_chars(mark.data() + kOwnMark.size(), mark.data() + mark.size(), stated);
  return std::min(stated, size);
}

// The furthest first.
std::vector<Leftover> find_leftovers(const std::string& blob_path, uint64_t blob_size) {
  const std::string_view hash = file_name(blob_path);
  std::vector<Leftover> found;
  std::error_code error;
  for (fs::directory_iterator entry(parent_path(blob_path), error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(hash) || !name.ends_with(kExtension)) continue;
    std::error_code gone;
    const uint64_t size = entry->file_size(gone);
    if (gone) continue;
    const std::string mark = name.substr(hash.size(), name.size() - hash.size() - kExtension.size());
    if (const auto whole_bytes = whole_bytes_of(entry->path(), mark, size)) {
      found.push_back({entry->path(), size <= blob_size ? *whole_bytes : 0});
    }
  }
  std::ranges::sort(found, std::greater(), &Leftover::whole_bytes);
  return found;
}

}  // namespace

uint64_t PartialBlob::resumable_bytes(const std::string& blob_path, uint64_t size) {
  const std::vector<Leftover> leftovers = find_leftovers(blob_path, size);
  return leftovers.empty() ? 0 : leftovers.front().whole_bytes;
}

Result<PartialBlob> PartialBlob::open(const std::string& blob_path, uint64_t size) {
  std::vector<Leftover> leftovers = find_leftovers(blob_path, size);
  for (; leftovers.size() > 1; leftovers.pop_back()) unlink(leftovers.back().path.c_str());
  const uint64_t whole_bytes = leftovers.empty() ? 0 : leftovers.front().whole_bytes;
  const std::string path = own_path(blob_path, whole_bytes);
  if (!leftovers.empty()) TRY(rename_in_cache(leftovers.front().path, path));
  TRY_ASSIGN(CacheFile file, CacheFile::open(path));
  TRY(file.truncate(whole_bytes));
  return PartialBlob(blob_path, std::move(file), whole_bytes);
}

Status PartialBlob::save(uint64_t whole_bytes) {
  TRY(file_.flush());
  TRY(rename_in_cache(own_path(blob_path_, saved_bytes_), own_path(blob_path_, whole_bytes)));
  saved_bytes_ = whole_bytes;
  return {};
}

Status PartialBlob::finish() { return rename_in_cache(own_path(blob_path_, saved_bytes_), blob_path_); }

}  // namespace plimsoll

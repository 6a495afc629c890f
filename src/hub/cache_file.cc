#include "hub/cache_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <thread>

#include "base/errors.h"
#include "base/system.h"

namespace plimsoll {
namespace {

constexpr std::chrono::milliseconds kLockPollInterval(50);

}  // namespace

Error cache_error(const std::string& path, int error_number) {
  return failed("cannot write {}: {}; HF_HUB_CACHE chooses where models are kept", path, describe_errno(error_number));
}

Result<CacheFile> CacheFile::open(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor < 0) return cache_error(path, errno);
  expect_random_reads(descriptor);
  return CacheFile(path, descriptor);
}

Result<CacheFile> CacheFile::lock(const std::string& path, const std::function<Status()>& while_waiting) {
  while (true) {
    TRY_ASSIGN(CacheFile file, open(path));
    if (flock(file.descriptor_, LOCK_EX | LOCK_NB) == 0) {
      if (file.is_still_linked()) return file;  // Python's locks delete the file on release
    } else if (errno != EWOULDBLOCK) {
      return cache_error(path, errno);
    }
    TRY(while_waiting());
    std::this_thread::sleep_for(kLockPollInterval);
  }
}

CacheFile::~CacheFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool CacheFile::is_still_linked() const {
  struct stat status{};
  return fstat(descriptor_, &status) == 0 && status.st_nlink > 0;
}

Status CacheFile::write(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return cache_error(path_, errno);
    offset += static_cast<size_t>(written);
    bytes.remove_prefix(static_cast<size_t>(written));
  }
  return {};
}

Status CacheFile::read(uint64_t offset, std::span<char> out) const {
  while (!out.empty()) {
    const ssize_t got = pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return failed("cannot read {}: {}", path_, got < 0 ? describe_errno(errno) : "it was cut short");
    const auto count = static_cast<size_t>(got);
    drop_cached_pages(descriptor_, offset, count);
    offset += count;
    out = out.subspan(count);
  }
  return {};
}

Status CacheFile::reserve(uint64_t size) const {
  return reserve_space(descriptor_, size) ? Status() : cache_error(path_, errno);
}

Status CacheFile::truncate(uint64_t size) const {
  return ftruncate(descriptor_, static_cast<off_t>(size)) == 0 ? Status() : cache_error(path_, errno);
}

Status CacheFile::flush() const { return flush_and_drop_pages(descriptor_) ? Status() : cache_error(path_, errno); }

Status rename_in_cache(const std::string& from, const std::string& to) {
  return std::rename(from.c_str(), to.c_str()) == 0 ? Status() : cache_error(to, errno);
}

}  // namespace plimsoll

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

constexpr uint64_t kFlushBytes = 16 << 20;
constexpr std::chrono::milliseconds kLockPollInterval(50);

}  // namespace

Error cache_error(const std::string& path, int error_number) {
  return failed("cannot write {}: {}; HF_HUB_CACHE chooses where models are kept", path, describe_errno(error_number));
}

Result<CacheFile> CacheFile::open(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor < 0) return cache_error(path, errno);
  CacheFile file(path, descriptor);
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return cache_error(path, errno);
  file.size_ = static_cast<uint64_t>(status.st_size);
  return file;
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

Status CacheFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return cache_error(path_, errno);
    const auto count = static_cast<size_t>(written);
    size_ += count;
    unflushed_bytes_ += count;
    bytes.remove_prefix(count);
  }
  return unflushed_bytes_ < kFlushBytes ? Status() : flush();
}

Status CacheFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) return cache_error(path_, errno);
  size_ = 0;
  return {};
}

Status CacheFile::flush() {
  if (!flush_and_drop_pages(descriptor_)) return cache_error(path_, errno);
  unflushed_bytes_ = 0;
  return {};
}

Status CacheFile::finish_as(const std::string& final_path) {
  TRY(flush());
  if (std::rename(path_.c_str(), final_path.c_str()) != 0) return cache_error(final_path, errno);
  return {};
}

}  // namespace plimsoll

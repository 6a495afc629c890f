// With LD_PRELOAD, gives a process a disk of SLOW_DISK_BYTES a second, so that ranks on one machine have one each.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;

// When the disk will have read so many more bytes.
Clock::time_point queue_up(size_t bytes) {
  static const char* const given = std::getenv("SLOW_DISK_BYTES");
  static const double rate = given != nullptr ? std::strtod(given, nullptr) : 1e8;
  static std::mutex mutex;
  static Clock::time_point busy_until;
  const std::lock_guard lock(mutex);
  const std::chrono::duration<double> taken(static_cast<double>(bytes) / rate);
  return busy_until = std::max(busy_until, Clock::now()) + std::chrono::duration_cast<Clock::duration>(taken);
}

}  // namespace

// A ring's reads could not be paced, and without one Plimsoll calls pread.
extern "C" int io_uring_queue_init(unsigned /*entries*/, void* /*ring*/, unsigned /*flags*/) { return -EPERM; }

extern "C" ssize_t pread(int file, void* out, size_t size, off_t offset) {
  static const auto real = reinterpret_cast<decltype(&pread)>(dlsym(RTLD_NEXT, "pread"));
  const Clock::time_point done = (fcntl(file, F_GETFL) & O_DIRECT) != 0 ? queue_up(size) : Clock::now();
  const ssize_t count = real(file, out, size, offset);
  const int cause = errno;
  std::this_thread::sleep_until(done);
  errno = cause;
  return count;
}

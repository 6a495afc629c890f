#include "base/write_watch.h"

#include <linux/magic.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include <cstdint>

namespace plimsoll {

bool lives_in_memory(int file) {
  struct statfs facts{};
  if (fstatfs(file, &facts) != 0) return false;
  const auto type = static_cast<uint32_t>(facts.f_type);
  return type == TMPFS_MAGIC || type == RAMFS_MAGIC || type == HUGETLBFS_MAGIC;
}

int watch_for_writers(std::span<const std::string> paths) {
  const int watch = paths.empty() ? -1 : inotify_init1(IN_CLOEXEC);
  for (const std::string& path : paths) inotify_add_watch(watch, path.c_str(), IN_CLOSE_WRITE);
  return watch;
}

bool writer_was_seen(int watch) {
  pollfd state{.fd = watch, .events = POLLIN};
  return watch >= 0 && poll(&state, 1, 0) > 0;
}

}  // namespace plimsoll

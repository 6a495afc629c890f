#include "base/write_watch.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace plimsoll {

bool lives_in_memory(int file) {
  struct statfs facts{};
  if (fstatfs(file, &facts) != 0) return false;
  const auto type = static_cast<uint32_t>(facts.f_type);
  return type == TMPFS_MAGIC || type == RAMFS_MAGIC || type == HUGETLBFS_MAGIC;
}

int watch_for_writers(std::span<const std::string> paths, bool mappings) {
  const int watch = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
  for (const std::string& path : paths)
    inotify_add_watch(watch, path.c_str(), IN_MODIFY | (mappings ? IN_CLOSE_WRITE : 0));
  return watch;
}

// Deleting a file ends its watch, which is an event too. No event of a file has a name after it.
bool writer_was_seen(int watch) {
  alignas(inotify_event) std::array<std::byte, sizeof(inotify_event)> event{};
  while (watch >= 0 && read(watch, event.data(), event.size()) > 0) {
    if (reinterpret_cast<const inotify_event*>(event.data())->mask != IN_IGNORED) return true;
  }
  return false;
}

}  // namespace plimsoll

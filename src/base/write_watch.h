// Notices the writes that a file's time of modification hides: it can be put back, and where the file system has no
// disk a write through a mapping does not renew it.
#pragma once

#include <span>
#include <string>

namespace plimsoll {

// Whether the file is on tmpfs or the like.
bool lives_in_memory(int file);

// A descriptor, or -1. With `mappings`, any writer counts once it has closed and unmapped one of the files.
int watch_for_writers(std::span<const std::string> paths, bool mappings);
// Since the last call.
bool writer_was_seen(int watch);

}  // namespace plimsoll

// A write through a mapping changes none of a file's times where the file system has no disk. These calls notice it.
#pragma once

#include <span>
#include <string>

namespace plimsoll {

// Whether the file is on tmpfs or the like.
bool lives_in_memory(int file);

// A descriptor that becomes readable, and stays so, once a writer has closed and unmapped one of the files; or -1.
int watch_for_writers(std::span<const std::string> paths);
bool writer_was_seen(int watch);

}  // namespace plimsoll

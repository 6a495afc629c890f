#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/errors.h"

namespace plimsoll {

// How many pages of a file, which is not empty, the page cache holds.
inline long cached_pages(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const auto size = static_cast<size_t>(lseek(file, 0, SEEK_END));
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
  std::vector<unsigned char> pages((size - 1) / static_cast<size_t>(getpagesize()) + 1);
  CHECK(mapping != MAP_FAILED && mincore(mapping, size, pages.data()) == 0);
  munmap(mapping, size);
  close(file);
  return std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; });
}

// False where the file system keeps its files in memory.
inline bool evict(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  fdatasync(file);
  posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  close(file);
  return cached_pages(path) == 0;
}

}  // namespace plimsoll

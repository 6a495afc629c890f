// What the resident set does not show, from the kernel's flags of physical pages. Only root may read those.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/kernel-page-flags.h>
#include <unistd.h>

#include <algorithm>

#include "base/mapping.h"

namespace plimsoll {
namespace {

uint64_t entry_of(const char* table, uint64_t index) {
  uint64_t entry = 0;
  const int file = open(table, O_RDONLY | O_CLOEXEC);
  const bool read = pread(file, &entry, sizeof(entry), static_cast<off_t>(index * sizeof(entry))) > 0;
  close(file);
  return read ? entry : 0;
}

bool is_in_huge_page(const std::byte* address) {
  constexpr uint64_t kFrameMask = (uint64_t{1} << 55) - 1;
  const uint64_t page = reinterpret_cast<uintptr_t>(address) / static_cast<uint64_t>(getpagesize());
  const uint64_t frame = entry_of("/proc/self/pagemap", page) & kFrameMask;
  return frame != 0 && (entry_of("/proc/kpageflags", frame) >> KPF_THP & 1) != 0;
}

TEST(Mapping, LeavesNoHugePageHalfUnmapped) {
  Mapping run = *Mapping::create(MiB(24));
  std::ranges::fill(run.bytes(), std::byte{1});
  const size_t to_boundary = -reinterpret_cast<uintptr_t>(run.data()) % MiB(2).count();
  const Mapping before = run.split_off(Bytes(to_boundary) + MiB(3));
  Mapping middle = run.split_off(MiB(4));
  const std::byte *last_before = &before.bytes().back(), *first_after = run.data();
  if (!is_in_huge_page(last_before) || !is_in_huge_page(first_after)) GTEST_SKIP() << "no huge pages to be seen";

  middle = Mapping();
  EXPECT_FALSE(is_in_huge_page(last_before));
  EXPECT_FALSE(is_in_huge_page(first_after));
  EXPECT_EQ(*last_before, std::byte{1});
  EXPECT_EQ(*first_after, std::byte{1});
}

}  // namespace
}  // namespace plimsoll

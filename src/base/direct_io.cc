#include "base/direct_io.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>

namespace plimsoll {
namespace {

bool has_encoded_extent(int file) {
  constexpr uint32_t kExtents = 64;
  alignas(fiemap) std::array<std::byte, sizeof(fiemap) + kExtents * sizeof(fiemap_extent)> room{};
  for (uint64_t start = 0;;) {
    auto* map = new (room.data()) fiemap;
    map->fm_start = start;
    map->fm_length = FIEMAP_MAX_OFFSET - start;
    map->fm_flags = FIEMAP_FLAG_SYNC;  // what is not written yet is not compressed yet
    map->fm_extent_count = kExtents;
    if (ioctl(file, FS_IOC_FIEMAP, map) != 0 || map->fm_mapped_extents == 0) return false;
    const std::span extents(reinterpret_cast<const fiemap_extent*>(&room[sizeof(fiemap)]), map->fm_mapped_extents);
    const auto is_encoded = [](const fiemap_extent& each) { return (each.fe_flags & FIEMAP_EXTENT_ENCODED) != 0; };
    if (std::ranges::any_of(extents, is_encoded)) return true;
    const uint64_t end = extents.back().fe_logical + extents.back().fe_length;
    if ((extents.back().fe_flags & FIEMAP_EXTENT_LAST) != 0 || end <= start) return false;
    start = end;
  }
}

}  // namespace

bool buffers_despite_direct(int file) {
  struct statx facts{};
  if (statx(file, "", AT_EMPTY_PATH, STATX_DIOALIGN, &facts) == 0) {
    // From Linux 6.1 most file systems say, and know of disks that decrypt by themselves.
    const bool says = (facts.stx_mask & STATX_DIOALIGN) != 0;
    if (says && facts.stx_dio_offset_align == 0) return true;
    if (!says && (facts.stx_attributes & (STATX_ATTR_ENCRYPTED | STATX_ATTR_VERITY)) != 0) return true;
  }
  return has_encoded_extent(file);
}

}  // namespace plimsoll

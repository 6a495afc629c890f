#include "io/disk.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/system.h"
#include "io/back_ends.h"
#include "io/transfer.h"

namespace plimsoll {

Result<std::unique_ptr<Disk>> open_disk(std::span<const std::string> paths, DiskOptions options) {
  std::vector<DiskFile> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) {
    TRY_ASSIGN(DiskFile file, DiskFile::open(path, options.allow_direct));
    files.push_back(std::move(file));
  }
  if (options.allow_io_uring && std::ranges::all_of(files, &DiskFile::direct)) {
    if (std::unique_ptr<Disk> disk = try_ring_disk(files)) return disk;
  }
  return open_pool_disk(std::move(files));
}

// The pool is the larger back end. A ring takes a few pages.
Bytes disk_memory_bytes() {
  const Bytes cached = Transfer::kLargestBufferedPiece + Bytes(kMostUnaskedBytes);
  return (kPoolStackBytes + cached) * kPoolThreads + Bytes(sizeof(Transfer)) * 2 * Disk::kDepth;
}

}  // namespace plimsoll

// The two ways in which open_disk can read.
#pragma once

#include <memory>
#include <vector>

#include "io/disk.h"
#include "io/disk_file.h"

namespace plimsoll {

inline constexpr uint32_t kPoolThreads = 8;
inline constexpr Bytes kPoolStackBytes = KiB(128);  // the least that arm64 allows

// Takes the files, which are all direct. Null, with the files left alone, where the kernel lacks or forbids io_uring.
std::unique_ptr<Disk> try_ring_disk(std::vector<DiskFile>& files);

Result<std::unique_ptr<Disk>> open_pool_disk(std::vector<DiskFile> files);

}  // namespace plimsoll

// Asynchronous reads that leave nothing in the page cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "plimsoll/bytes.h"

namespace plimsoll {

inline constexpr uint64_t kDiskAlignment = 4096;

// `offset`, `size` and `destination` are multiples of kDiskAlignment.
struct Read {
  uint32_t file;  // index into the paths that the disk was opened with
  uint64_t offset;
  uint64_t size;
  uint64_t needed;  // the read fails if the file ends before this many of its bytes
  std::byte* destination;
  uint64_t tag;
};

struct Completion {
  uint64_t tag;
  Status status;  // an error names the file and the cause
};

// Used by one thread at a time. Short and interrupted reads are continued inside, and nothing but an
// error's message touches the heap. The destructor waits for the reads in flight.
class Disk {
 public:
  static constexpr uint32_t kDepth = 128;  // most reads submitted and not yet reaped

  virtual ~Disk() = default;

  // Starts the reads. Each one yields exactly one completion, also when it could not be started.
  virtual void submit(std::span<const Read> reads) = 0;

  // Fills `out` with finished reads, in any order, and returns their number. With `wait`, blocks until
  // there is one, unless none is in flight.
  virtual size_t reap(std::span<Completion> out, bool wait) = 0;

  // "io_uring, direct", "pread pool, buffered" and so on.
  virtual std::string method() const = 0;
};

// Buffered files always go to the pool, where copying and dropping their pages costs the caller nothing.
struct DiskOptions {
  bool allow_io_uring = true;  // else, or where the kernel forbids it, a pool of threads calls pread
  bool allow_direct = true;    // else, or where the file system lacks it, pages are dropped after each read
};

Result<std::unique_ptr<Disk>> open_disk(std::span<const std::string> paths, DiskOptions options = {});

// The most memory that any disk uses: rings, or its threads' stacks and the page cache that their reads pass through.
Bytes disk_memory_bytes();

}  // namespace plimsoll

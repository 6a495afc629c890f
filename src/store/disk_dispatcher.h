#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "io/disk.h"

namespace plimsoll {

// Told the bytes that have just arrived. Returning false cancels.
using ReadProgress = FunctionRef<bool(Bytes)>;

// Takes from the front of a read as much as a disk serves well at once.
Read take_piece(Read& read);

// The disk's one user. It shares the queue between readers, and hands each finished read to the one that started it.
class DiskDispatcher {
 public:
  // Reads in the background. Its tags are below 2^32.
  class Reader {
   public:
    // Submits what it wants, as far as there is room().
    virtual void start_reads() = 0;
    virtual void finish_read(uint32_t tag, const Status& status) = 0;

   protected:
    ~Reader() = default;
  };

  explicit DiskDispatcher(Disk& disk) : disk_(disk) {}
  DiskDispatcher(const DiskDispatcher&) = delete;
  DiskDispatcher& operator=(const DiskDispatcher&) = delete;
  ~DiskDispatcher();

  // Earlier readers get the room first. One is removed only while it has no read in flight.
  void add(Reader& reader);
  void remove(Reader& reader);

  uint32_t room() const { return Disk::kDepth - in_flight_; }
  // Overwrites the tags.
  void submit(Reader& reader, std::span<Read> reads);
  // Each hands out what has finished. poll() also lets the readers start more, and wait() also waits for one read.
  void collect() { take_finished(false); }
  void poll();
  void wait();

  // Performs these reads, in pieces that keep the disk busy, and returns once none of them is in flight.
  Status read(std::span<const Read> reads, ReadProgress progress);

 private:
  void take_finished(bool wait);
  void start_reads();

  Disk& disk_;
  std::array<Reader*, 4> readers_{};
  uint32_t in_flight_ = 0;
  std::vector<Completion> completions_ = std::vector<Completion>(Disk::kDepth);
};

}  // namespace plimsoll

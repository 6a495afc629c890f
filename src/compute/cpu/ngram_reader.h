#pragma once

#include <array>

#include "compute/cpu/row_selector.h"
#include "compute/ngram_table.h"
#include "store/disk_dispatcher.h"

namespace plimsoll {

// Reads a step's rows of an n-gram table in the background, through a few buffers, and decodes each as it arrives.
class NgramReader final : public DiskDispatcher::Reader {
 public:
  // Half of the disk's queue is left to the experts.
  static constexpr uint32_t kMostBuffers = Disk::kDepth / 2;

  struct Buffers {
    std::byte* memory = nullptr;
    size_t bytes_each = 0;
    uint32_t count = 0;

    static Buffers carve(Arena& arena, uint32_t rows, const NgramTable* table);
  };

  NgramReader(DiskDispatcher& disk, const NgramTable& table, std::span<const RowPlace> places, Buffers buffers,
              HostRows out);
  NgramReader(const NgramReader&) = delete;
  NgramReader& operator=(const NgramReader&) = delete;
  // Waits for the reads in flight, and starts no more.
  ~NgramReader();

  Status finish();

  void start_reads() override;
  void finish_read(uint32_t tag, const Status& status) override;

 private:
  struct Slot {
    StoredMatrix row;
    float* out = nullptr;  // null while it is free
  };

  std::byte* memory_of(uint32_t slot) const { return buffers_.memory + slot * buffers_.bytes_each; }

  DiskDispatcher& disk_;
  const NgramTable& table_;
  std::span<const RowPlace> places_;
  Buffers buffers_;
  HostRows out_;
  std::array<Slot, kMostBuffers> slots_;
  size_t started_ = 0, wanted_, in_flight_ = 0;
  Status status_;
};

}  // namespace plimsoll

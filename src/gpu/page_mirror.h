#pragma once

#include <vector>

#include "gpu/accelerator.h"
#include "gpu/placement.h"
#include "model/batch.h"
#include "model/page_layout.h"

namespace plimsoll {

// The part of a page that the GPU copies: the positions, then the rows from its first attention layer to its last.
class MirroredPart {
 public:
  static constexpr size_t kPositionBytes = kPageRows * sizeof(int32_t);

  MirroredPart(const ModelSpec& spec, const PageLayout& layout, const Placement& placement);

  // Nothing if the GPU has no attention layer.
  Bytes bytes() const { return end_ == 0 ? Bytes() : Bytes(kPositionBytes + end_ - begin_).rounded_up(kGpuAlignment); }
  KvHead in_copy(KvHead head) const;
  void upload(Accelerator& gpu, std::byte* copy, const std::byte* page) const;

 private:
  size_t begin_ = 0, end_ = 0;
};

// The GPU's copies of context pages. The host's pages stay the truth, so any copy may be dropped between steps. Copies
// fill the memory from its end, and take only as much as recent steps have needed.
class PageMirror {
 public:
  static Bytes heap_bytes(size_t pages);

  PageMirror(Accelerator& gpu, MirroredPart part, std::span<std::byte> memory);

  // Brings the batch's pages up to date. Writes one place for each row, and `table`, on the GPU, which they point into.
  Status prepare(Batch batch, std::span<std::byte*> table, GpuPlace* places);
  Bytes bytes() const { return part_.bytes() * slots_.size(); }
  const MirroredPart& part() const { return part_; }

 private:
  struct Slot {
    uint64_t edition = 0;  // of the page that it holds; no page has edition 0
    uint64_t last_step = 0;
  };

  std::byte* copy_in(size_t slot) const { return end_ - (slot + 1) * part_.bytes().count(); }
  std::vector<uint32_t>::iterator find(uint64_t edition);
  void shrink_to_recent_need();
  void keep_known_pages(Batch batch);
  Result<uint32_t> take_slot();
  void forget(uint32_t slot);
  Result<std::byte*> copy_of(std::byte* page, bool has_rows);

  Accelerator& gpu_;
  MirroredPart part_;
  std::byte* end_;
  size_t capacity_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> by_edition_;  // the slots that hold a page
  uint64_t step_ = 0;
  size_t pages_in_step_ = 0, most_recent_pages_ = 0;
};

}  // namespace plimsoll

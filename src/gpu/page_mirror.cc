#include "gpu/page_mirror.h"

#include <algorithm>
#include <array>

namespace plimsoll {

MirroredPart::MirroredPart(const ModelSpec& spec, const PageLayout& layout, const Placement& placement) {
  for (uint32_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (!placement.has_attention(layer)) continue;
    if (end_ == 0) begin_ = layout.head(layer, 0).offset;
    end_ = layout.head(layer, std::get<GqaSpec>(spec.layers[layer].attention).kv_heads).offset;
  }
}

KvHead MirroredPart::in_copy(KvHead head) const {
  head.offset = head.offset - begin_ + kPositionBytes;
  return head;
}

void MirroredPart::upload(Accelerator& gpu, std::byte* copy, const std::byte* page) const {
  gpu.upload(copy, page, kPositionBytes);
  gpu.upload(copy + kPositionBytes, page + begin_, end_ - begin_);
}

Bytes PageMirror::heap_bytes(size_t pages) { return Bytes(sizeof(Slot) + sizeof(uint32_t)) * pages; }

PageMirror::PageMirror(Accelerator& gpu, MirroredPart part, std::span<std::byte> memory)
    : gpu_(gpu),
      part_(part),
      end_(memory.data() + memory.size()),
      capacity_(part.bytes() == Bytes() ? 0 : memory.size() / part.bytes().count()) {
  slots_.reserve(capacity_);
  by_edition_.reserve(capacity_);
}

Status PageMirror::prepare(Batch batch, std::span<std::byte*> table, GpuPlace* places) {
  shrink_to_recent_need();
  keep_known_pages(batch);
  for (const Segment& segment : batch) {
    const std::span<std::byte* const> pages = segment.context->pages();
    const uint32_t rows = segment.context->rows(), old_rows = rows - static_cast<uint32_t>(segment.tokens.size());
    if (pages.size() > table.size()) {
      return does_not_fit("a step has more long sequences than the GPU's plan allows; raise --parallel");
    }
    std::array<std::byte*, 512> copies{};
    for (size_t first = 0; first < pages.size(); first += copies.size()) {
      const size_t count = std::min(copies.size(), pages.size() - first);
      for (size_t i = 0; i < count; ++i) {
        TRY_ASSIGN(copies[i], copy_of(pages[first + i], (first + i) * kPageRows < old_rows));
      }
      gpu_.upload(static_cast<void*>(&table[first]), static_cast<const void*>(copies.data()),
                  count * sizeof(std::byte*));
    }
    for (uint32_t row = old_rows; row < rows; ++row) *places++ = {table.data(), row, segment.context->position(row)};
    table = table.subspan(pages.size());
  }
  return {};
}

std::vector<uint32_t>::iterator PageMirror::find(uint64_t edition) {
  return std::ranges::lower_bound(by_edition_, edition, {}, [&](uint32_t slot) { return slots_[slot].edition; });
}

void PageMirror::shrink_to_recent_need() {
  constexpr uint64_t kRecentSteps = 64;
  most_recent_pages_ = std::max(most_recent_pages_, std::exchange(pages_in_step_, 0));
  if (++step_ % kRecentSteps != 0) return;
  for (; slots_.size() > most_recent_pages_; slots_.pop_back()) forget(static_cast<uint32_t>(slots_.size() - 1));
  most_recent_pages_ = 0;
}

// Comes before any slot is taken, so that one sequence does not take those of the next.
void PageMirror::keep_known_pages(Batch batch) {
  for (const Segment& segment : batch) {
    for (std::byte* page : segment.context->pages()) {
      const auto known = find(header_of(page).edition);
      if (known == by_edition_.end() || slots_[*known].edition != header_of(page).edition) continue;
      pages_in_step_ += std::exchange(slots_[*known].last_step, step_) != step_;
    }
  }
}

Result<uint32_t> PageMirror::take_slot() {
  const auto oldest = std::ranges::min_element(slots_, {}, &Slot::last_step);
  if (oldest != slots_.end() && oldest->last_step != step_) {
    const auto slot = static_cast<uint32_t>(oldest - slots_.begin());
    forget(slot);
    return slot;
  }
  if (slots_.size() == capacity_) {
    return does_not_fit("the GPU's context memory of {} tokens is taken; clear a sequence, or raise --gpu-memory",
                        capacity_ * kPageRows);
  }
  slots_.emplace_back();
  return static_cast<uint32_t>(slots_.size() - 1);
}

void PageMirror::forget(uint32_t slot) {
  by_edition_.erase(find(slots_[slot].edition));
  slots_[slot] = {};
}

Result<std::byte*> PageMirror::copy_of(std::byte* page, bool has_rows) {
  const uint64_t edition = header_of(page).edition;
  const auto known = find(edition);
  if (known != by_edition_.end() && slots_[*known].edition == edition) return copy_in(*known);
  TRY_ASSIGN(const uint32_t slot, take_slot());
  by_edition_.insert(find(edition), slot);
  slots_[slot] = {edition, step_};
  ++pages_in_step_;
  if (has_rows) part_.upload(gpu_, copy_in(slot), page);
  return copy_in(slot);
}

}  // namespace plimsoll

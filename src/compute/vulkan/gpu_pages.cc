#include "compute/vulkan/gpu_pages.h"

#include <algorithm>

#include "base/errors.h"

namespace plimsoll {
namespace {

// The host changes a header at any time, so a slot begins after it.
constexpr size_t kHeader = sizeof(PageHeader);

constexpr size_t index_of(PageKind kind) { return static_cast<size_t>(kind); }

}  // namespace

std::vector<GpuPieces> GpuPages::pieces_for(const GpuLoad& load) {
  std::vector<GpuPieces> pieces(load.page_slots.begin(), load.page_slots.end());
  pieces.push_back({Bytes(sizeof(uint64_t)) * load.table_entries});
  return pieces;
}

Status GpuPages::allocate(const GpuLoad& load, GpuMemory& memory) {
  TRY_ASSIGN(const std::vector<GpuPlace> places, memory.allocate(pieces_for(load)));
  auto place = places.begin();
  for (const PageKind kind : kPageKinds) {
    const auto [size, count] = load.page_slots[index_of(kind)];
    shelves_[index_of(kind)].slots.resize(count);
    for (Slot& slot : shelves_[index_of(kind)].slots) slot.mirror = Mirror(*place++, size);
  }
  tables_ = *place;
  by_page_.reserve(places.size());
  addresses_.reserve(load.table_entries);
  return {};
}

std::span<std::byte* const> GpuPages::pages_of(const Segment& segment, PageKind kind) const {
  if (kind == PageKind::kState) return segment.context->state_blocks();
  return kind == PageKind::kWindow ? segment.context->window_pages() : segment.context->pages();
}

GpuPages::Slot* GpuPages::slot_of(std::byte* page) const {
  const auto found = std::ranges::lower_bound(by_page_, page, {}, &Entry::first);
  return found != by_page_.end() && found->first == page ? found->second : nullptr;
}

void GpuPages::begin(Batch batch) {
  batch_ = batch;
  ++step_;
  size_t entries = 0;
  for (const Segment& segment : batch)
    entries += segment.context->pages().size() + segment.context->window_pages().size();
  for (const PageKind kind : kPageKinds) {
    shelves_[index_of(kind)].holds_step = (kind == PageKind::kState || entries <= addresses_.capacity()) && admit(kind);
  }
  upload_tables();
}

bool GpuPages::admit(PageKind kind) {
  std::vector<Slot>& slots = shelves_[index_of(kind)].slots;
  size_t wanted = 0;
  for (const Segment& segment : batch_) {
    for (std::byte* page : pages_of(segment, kind)) {
      Slot* slot = slot_of(page);
      wanted += slot == nullptr || std::exchange(slot->last_step, step_) != step_ ? 1 : 0;
    }
  }
  if (slots.empty() || wanted > slots.size()) return false;
  for (const Segment& segment : batch_) {
    for (std::byte* page : pages_of(segment, kind)) {
      if (slot_of(page) != nullptr) continue;
      Slot& slot = *std::ranges::min_element(slots, {}, &Slot::last_step);
      if (slot.page != nullptr && !fetch(slot.page).ok()) return false;
      forget(slot.page);
      slot.mirror.bind({page + kHeader, slot.mirror.capacity().count()});
      slot.page = page;
      slot.last_step = step_;
      by_page_.insert(std::ranges::lower_bound(by_page_, page, {}, &Entry::first), {page, &slot});
    }
  }
  return true;
}

void GpuPages::upload_tables() {
  addresses_.clear();
  for (const Segment& segment : batch_) {
    for (const PageKind kind : {PageKind::kContext, PageKind::kWindow}) {
      if (!shelves_[index_of(kind)].holds_step) continue;
      for (std::byte* page : pages_of(segment, kind)) addresses_.push_back(slot_of(page)->mirror.address() - kHeader);
    }
  }
  stream_.upload(std::as_bytes(std::span(addresses_)), tables_);
}

GpuPages::Table GpuPages::table_of(size_t segment, PageKind kind) const {
  const auto entries = [&](const Segment& each, PageKind of) {
    return shelves_[index_of(of)].holds_step ? pages_of(each, of).size() : 0;
  };
  size_t first = kind == PageKind::kWindow ? entries(batch_[segment], PageKind::kContext) : 0;
  for (const Segment& earlier : batch_.first(segment))
    first += entries(earlier, PageKind::kContext) + entries(earlier, PageKind::kWindow);
  return {tables_.address + first * sizeof(uint64_t), static_cast<uint32_t>(entries(batch_[segment], kind))};
}

uint64_t GpuPages::state_of(size_t segment) const {
  return slot_of(batch_[segment].context->state_block())->mirror.address();
}

bool GpuPages::holds(PageRange range) const {
  const Shelf& shelf = shelves_[index_of(range.kind)];
  return shelf.holds_step && Bytes(range.begin + range.size - kHeader) <= shelf.slots.front().mirror.capacity();
}

void GpuPages::for_mirrors(PageRange range, void (Mirror::*bring)(CommandStream&, uint64_t, uint64_t, Access)) {
  for (const Segment& segment : batch_) {
    const std::span<std::byte* const> pages = pages_of(segment, range.kind);
    const size_t end = segment.context->pages().size();
    const size_t first = (segment.context->rows() - segment.tokens.size()) / kPageRows;
    for (size_t i = 0; i < pages.size(); ++i) {
      Slot* slot = slot_of(pages[i]);
      // How many pages back from the last this one is, also in a ring.
      const size_t age = (end - 1 + pages.size() - i) % pages.size();
      const bool is_written = !segment.tokens.empty() && age < end - first;
      if (slot == nullptr) continue;
      (slot->mirror.*bring)(stream_, range.begin - kHeader, range.begin + range.size - kHeader,
                            is_written ? Access::kWrite : Access::kRead);
    }
  }
}

void GpuPages::to_host(PageRange range) {
  for_mirrors(range, &Mirror::to_host);
  stream_.await_downloads();
}

Status GpuPages::fetch(std::byte* page) {
  if (Slot* slot = slot_of(page)) slot->mirror.to_host(stream_, 0, slot->mirror.size(), Access::kRead);
  stream_.await_downloads();
  return stream_.status();
}

void GpuPages::forget(std::byte* page) {
  const auto found = std::ranges::lower_bound(by_page_, page, {}, &Entry::first);
  if (found == by_page_.end() || found->first != page) return;
  found->second->page = nullptr;
  found->second->last_step = 0;
  by_page_.erase(found);
}

}  // namespace plimsoll

#include "gpu/expert_slots.h"

#include <algorithm>

namespace plimsoll {
namespace {

constexpr uint32_t kHalfLifeTokens = 512;
// An expert takes another's slot only with a lead that chance would rarely give it.
constexpr float kLeadFactor = 1.5F, kLeadUses = 3;

Bytes aligned_bytes(const StoredMatrix& matrix) { return matrix.size().rounded_up(kGpuAlignment); }

}  // namespace

Bytes packed_bytes(const StoredMlp& mlp) {
  return aligned_bytes(mlp.gate) + aligned_bytes(mlp.up) + aligned_bytes(mlp.down);
}

MlpView packed_view(const StoredMlp& mlp, const std::byte* start) {
  const auto next = [&](const StoredMatrix& matrix) {
    const std::byte* data = std::exchange(start, start + aligned_bytes(matrix).count());
    return WeightView{data, matrix.type, matrix.rows, matrix.columns};
  };
  return {next(mlp.gate), next(mlp.up), next(mlp.down)};
}

Bytes ExpertSlots::full_bytes(const ExpertSet& set) {
  Bytes total;
  for (const auto& layer : set.layers) total += layer.empty() ? Bytes() : packed_bytes(layer.front()) * layer.size();
  return total;
}

Bytes ExpertSlots::heap_bytes(const ExpertSet& set) {
  Bytes total;
  for (const auto& layer : set.layers) total += Bytes(sizeof(Slot) + sizeof(void*) + sizeof(float)) * layer.size();
  return total;
}

ExpertSlots::ExpertSlots(ExpertSet set, std::span<std::byte> memory) : set_(std::move(set)), start_(memory.data()) {
  size_t widest_layer = 0;
  first_of_layer_.push_back(0);
  for (const auto& layer : set_.layers) {
    first_of_layer_.push_back(first_of_layer_.back() + static_cast<uint32_t>(layer.size()));
    widest_layer = std::max(widest_layer, layer.size());
  }
  places_.resize(first_of_layer_.back());
  uses_.resize(places_.size());
  slots_.reserve(places_.size());
  // The layers take turns, so that any first part of the memory has each size of slot in its due share.
  for (size_t turn = 0; turn < widest_layer; ++turn) {
    for (const auto& layer : set_.layers) {
      if (turn >= layer.size() || packed_bytes(layer.front()) > Bytes(memory.size())) continue;
      slots_.push_back({memory.data(), packed_bytes(layer.front())});
      memory = memory.subspan(slots_.back().bytes.count());
    }
  }
  usable_slots_ = slots_.size();
}

void ExpertSlots::resize(Bytes bytes) {
  const auto fits = [&](const Slot& slot) { return Bytes(slot.start - start_) + slot.bytes <= bytes; };
  const auto usable = static_cast<size_t>(std::ranges::partition_point(slots_, fits) - slots_.begin());
  for (size_t i = usable; i < usable_slots_; ++i) assign(slots_[i], kNone);
  usable_slots_ = usable;
}

Status ExpertSlots::fill(Loader& loader) {
  for (uint32_t layer = 0; layer < set_.layers.size(); ++layer) {
    uint32_t expert = 0;
    for (Slot& slot : std::span(slots_).first(usable_slots_)) {
      if (expert == set_.layers[layer].size()) break;
      const StoredMlp& mlp = set_.layers[layer][expert];
      if (slot.holder != kNone || slot.bytes != packed_bytes(mlp)) continue;
      assign(slot, id_of(layer, expert++));
      std::byte* to = slot.start;
      for (const StoredMatrix& matrix : {mlp.gate, mlp.up, mlp.down}) {
        TRY(loader.add(matrix, to));
        to += aligned_bytes(matrix).count();
      }
    }
  }
  return loader.flush();
}

void ExpertSlots::begin_step(uint32_t tokens) {
  constexpr float kForgotten = 1e-3F;
  ++step_;
  for (tokens_since_halving_ += tokens; tokens_since_halving_ >= kHalfLifeTokens;
       tokens_since_halving_ -= kHalfLifeTokens) {
    for (float& uses : uses_) uses = uses < kForgotten ? 0 : uses / 2;
  }
}

void ExpertSlots::count_uses(uint32_t layer, uint32_t expert, uint32_t tokens) {
  uses_[id_of(layer, expert)] += static_cast<float>(tokens);
  if (Slot* slot = places_[id_of(layer, expert)]) slot->last_step = step_;
}

const std::byte* ExpertSlots::find(uint32_t layer, uint32_t expert) const {
  const Slot* slot = places_[id_of(layer, expert)];
  return slot != nullptr ? slot->start : nullptr;
}

std::byte* ExpertSlots::admit(uint32_t layer, uint32_t expert, bool spare_later) {
  Slot* slot = least_useful(layer, spare_later);
  const uint32_t id = id_of(layer, expert);
  if (slot == nullptr) return nullptr;
  if (slot->holder != kNone && uses_[id] <= kLeadFactor * uses_[slot->holder] + kLeadUses) return nullptr;
  assign(*slot, id);
  return slot->start;
}

ExpertSlots::Slot* ExpertSlots::least_useful(uint32_t layer, bool spare_later) {
  const Bytes bytes = packed_bytes(set_.layers[layer].front());
  const auto spared = [&](const Slot& slot) {
    if (slot.holder < first_of_layer_[layer]) return false;
    return slot.holder < first_of_layer_[layer + 1] ? slot.last_step == step_ : spare_later;
  };
  Slot* least = nullptr;
  for (Slot& slot : std::span(slots_).first(usable_slots_)) {
    if (slot.bytes != bytes) continue;
    if (slot.holder == kNone) return &slot;
    if ((least == nullptr || uses_[slot.holder] < uses_[least->holder]) && !spared(slot)) least = &slot;
  }
  return least;
}

void ExpertSlots::assign(Slot& slot, uint32_t id) {
  if (slot.holder != kNone) places_[slot.holder] = nullptr;
  slot.holder = id;
  slot.last_step = step_;
  if (id != kNone) places_[id] = &slot;
}

}  // namespace plimsoll

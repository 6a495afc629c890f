#include "compute/vulkan/gpu_experts.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr float kHalfLifeTokens = 512;
constexpr float kMargin = 1.5F;
constexpr float kLeastHeat = 1e-6F;  // less would become slow subnormal numbers

}  // namespace

std::array<uint64_t, 4> GpuExperts::offsets_of(const StoredMlp& expert) {
  const auto size = [](const StoredMatrix& matrix) { return matrix.size().rounded_up(256).count(); };
  const uint64_t widening = size(expert.gate) + size(expert.up);
  return {0, size(expert.gate), widening, widening + size(expert.down)};
}

Status GpuExperts::allocate(const GpuLoad& load, GpuMemory& memory) {
  TRY_ASSIGN(const std::vector<GpuPlace> places, memory.allocate({&load.expert_slots, 1}));
  slots_.resize(places.size());
  std::ranges::transform(places, slots_.begin(), [](GpuPlace place) { return Slot{place}; });
  first_expert_ = load.first_expert;
  entries_.resize(load.experts);
  return {};
}

// An empty slot is the coldest, and a pinned one the hottest.
float GpuExperts::heat_of(const Slot& slot) const {
  if (slot.pinned_in == layer_) return INFINITY;
  return slot.expert == kNone ? -1 : entries_[slot.expert].heat;
}

void GpuExperts::begin_layer(uint32_t sublayer, uint32_t count, uint32_t tokens,
                             std::span<const ExpertDemand> demands) {
  ++layer_;
  to_beat_ = -1;
  const std::span own = std::span(entries_).subspan(first_of(sublayer), count);
  const float kept = std::exp2(-static_cast<float>(tokens) / kHalfLifeTokens);
  for (Entry& each : own) each.heat = each.heat > kLeastHeat ? each.heat * kept : 0;
  for (const ExpertDemand& demand : demands) {
    own[demand.expert].heat += demand.weight;
    if (own[demand.expert].slot != kNone) slots_[own[demand.expert].slot].pinned_in = layer_;
  }
}

bool GpuExperts::admit(uint32_t sublayer, const ReadyExpert& ready, const StoredMlp& stored, bool pays) {
  const uint32_t number = first_of(sublayer) + ready.expert;
  if (!pays && entries_[number].heat <= to_beat_) return false;
  Slot& coldest = *std::ranges::min_element(slots_, {}, [&](const Slot& slot) { return heat_of(slot); });
  to_beat_ = kMargin * heat_of(coldest) + 1;
  if (coldest.pinned_in == layer_ || (!pays && entries_[number].heat <= to_beat_)) return false;
  if (coldest.expert != kNone) entries_[coldest.expert].slot = kNone;
  entries_[number].slot = static_cast<uint32_t>(&coldest - slots_.data());
  coldest.expert = number;
  coldest.pinned_in = layer_;
  const std::array offsets = offsets_of(stored);
  stream_.upload({ready.weights.gate.data, stored.gate.size().count()}, coldest.place.after(offsets[0]));
  stream_.upload({ready.weights.up.data, stored.up.size().count()}, coldest.place.after(offsets[1]),
                 CommandStream::Order::kBeside);
  stream_.upload({ready.weights.down.data, stored.down.size().count()}, coldest.place.after(offsets[2]),
                 CommandStream::Order::kBeside);
  return true;
}

}  // namespace plimsoll

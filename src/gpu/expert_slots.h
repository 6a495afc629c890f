#pragma once

#include <vector>

#include "gpu/loader.h"
#include "store/expert_cache.h"

namespace plimsoll {

// An expert as the GPU holds it: its three matrices, one after another.
Bytes packed_bytes(const StoredMlp& mlp);
MlpView packed_view(const StoredMlp& mlp, const std::byte* start);

// Which experts the GPU keeps: those used most over the last thousand tokens or so. That is far slower to change than
// the host's cache, because an expert that loses its slot here may have to come from the disk again.
class ExpertSlots {
 public:
  static Bytes full_bytes(const ExpertSet& set);
  static Bytes heap_bytes(const ExpertSet& set);

  ExpertSlots(ExpertSet set, std::span<std::byte> memory);

  // Between steps: uses only the first `bytes` of the memory.
  void resize(Bytes bytes);
  // Gives the free slots to the earliest layers. A first prompt has then passed them before it wants their slots.
  Status fill(Loader& loader);

  uint32_t experts_in(uint32_t layer) const {
    return layer < set_.layers.size() ? static_cast<uint32_t>(set_.layers[layer].size()) : 0;
  }
  void begin_step(uint32_t tokens);
  void count_uses(uint32_t layer, uint32_t expert, uint32_t tokens);
  // Null if the expert is not held.
  const std::byte* find(uint32_t layer, uint32_t expert) const;
  // A slot that the caller must now fill with the expert, or null if it is not used enough to deserve one. No slot is
  // taken from an expert that the layer is using, nor with `spare_later` from the layers after it.
  std::byte* admit(uint32_t layer, uint32_t expert, bool spare_later);

 private:
  static constexpr uint32_t kNone = ~0U;

  struct Slot {
    std::byte* start;
    Bytes bytes;
    uint32_t holder = kNone;
    uint64_t last_step = 0;
  };

  uint32_t id_of(uint32_t layer, uint32_t expert) const { return first_of_layer_[layer] + expert; }
  Slot* least_useful(uint32_t layer, bool spare_later);
  void assign(Slot& slot, uint32_t id);

  ExpertSet set_;
  std::byte* start_;
  std::vector<uint32_t> first_of_layer_;  // and then the number of experts
  std::vector<Slot> slots_;
  size_t usable_slots_ = 0;
  std::vector<Slot*> places_;
  std::vector<float> uses_;
  uint64_t step_ = 0;
  uint32_t tokens_since_halving_ = 0;
};

}  // namespace plimsoll

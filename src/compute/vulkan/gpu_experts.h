#pragma once

#include "compute/vulkan/command_stream.h"
#include "compute/vulkan/gpu_load.h"
#include "store/expert_cache.h"

namespace plimsoll {

// The experts that a GPU holds: those used most over the last few hundred tokens. A copy costs about as much as
// computing it for several tokens, so one takes another's place only when it is clearly the hotter, or must be copied
// anyway.
class GpuExperts {
 public:
  // Where the three matrices lie in a slot, and where they end.
  static std::array<uint64_t, 4> offsets_of(const StoredMlp& expert);

  explicit GpuExperts(CommandStream& stream) : stream_(stream) {}
  Status allocate(const GpuLoad& load, GpuMemory& memory);

  bool takes(uint32_t sublayer) const { return !slots_.empty() && first_of(sublayer) != GpuLoad::kNoExperts; }
  bool holds(uint32_t sublayer, uint32_t expert) const {
    return takes(sublayer) && entry(sublayer, expert).slot != kNone;
  }
  uint64_t address_of(uint32_t sublayer, uint32_t expert) const {
    return slots_[entry(sublayer, expert).slot].place.address;
  }

  // Records a step's uses of one of `count` experts each, and pins those that it holds.
  void begin_layer(uint32_t sublayer, uint32_t count, uint32_t tokens, std::span<const ExpertDemand> demands);
  // Copies and pins it, if it is hot enough or `pays`, and a slot is unpinned.
  bool admit(uint32_t sublayer, const ReadyExpert& ready, const StoredMlp& stored, bool pays);
  void unpin(uint32_t sublayer, uint32_t expert) { slots_[entry(sublayer, expert).slot].pinned_in = 0; }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct Entry {
    float heat = 0;
    uint32_t slot = kNone;
  };

  struct Slot {
    GpuPlace place;
    uint32_t expert = kNone;
    uint64_t pinned_in = 0;  // a pin lasts for one layer at most
  };

  uint32_t first_of(uint32_t sublayer) const {
    return sublayer < first_expert_.size() ? first_expert_[sublayer] : GpuLoad::kNoExperts;
  }
  const Entry& entry(uint32_t sublayer, uint32_t expert) const { return entries_[first_of(sublayer) + expert]; }
  float heat_of(const Slot& slot) const;

  CommandStream& stream_;
  std::vector<uint32_t> first_expert_;
  std::vector<Entry> entries_;
  std::vector<Slot> slots_;
  uint64_t layer_ = 0;  // counts them
  float to_beat_ = 0;   // in this layer
};

}  // namespace plimsoll

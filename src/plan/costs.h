#pragma once

#include <array>
#include <vector>

#include "compute/cpu/cpu_device.h"
#include "model/forward.h"
#include "plan/planner.h"

namespace plimsoll {

inline constexpr uint32_t kLongestDefaultContext = 32768, kDefaultChunk = 512, kLongestSpan = 4096;

Bytes total_of(const std::vector<PlanItem>& items);
// A size that is at least `bytes`, as parse_size() takes it.
std::string in_whole_mib(Bytes bytes);

// That a step must be able to take.
inline uint32_t least_rows_of(const ModelSpec& spec) { return spec.bidirectional ? spec.max_context : 1; }

// The weights that are always in memory. Each includes those before.
enum class Held : uint8_t { kVectors, kDense, kEmbedding };

// What each part of a workload takes. Sizes come from the routines that allocate them, run on counting arenas.
struct Costs {
  // While `model` is drafting, `wishes.draft` is filled in.
  Costs(const ModelSpec& model, TextCost text, const Options& wishes);

  // The lines without which a sequence of `context` tokens cannot run, a token at a time.
  std::vector<PlanItem> floor_items(uint32_t context, Held held) const;
  // The same for a rank that only computes experts.
  std::vector<PlanItem> worker_items() const;
  Bytes worker_heap() const;
  Bytes least(uint32_t context, Held held) const { return total_of(floor_items(context, held)); }
  Bytes least(uint32_t context) const { return std::min(least(context, Held::kDense), least(context, Held::kVectors)); }
  // The least with which no dense weight streams while only `used` tokens of the context are.
  Bytes least_with_dense(uint32_t context, uint32_t used) const;
  Bytes pool_floor(uint32_t context) const {
    return sequence_bytes(context) + snapshot_bytes(context) + least_scratch + verify_scratch + expert_floor;
  }
  Bytes context_bytes(uint32_t context) const;
  Bytes state_bytes(uint32_t context) const;  // a sequence's state block and window pages
  Bytes sequence_bytes(uint32_t context) const { return context_bytes(context) + state_bytes(context); }
  // The most that a snapshot of a stateful model's sequence comes to hold alone, however far the sequence goes on.
  Bytes snapshot_bytes(uint32_t context) const;
  Bytes heap_reserve(uint32_t context) const;
  ScratchSize scratch(uint32_t rows, uint32_t span = 0) const {
    return CpuDevice::scratch_size(scratch_shape(spec, rows, span));
  }

  const ModelSpec& spec;
  const Options& options;  // with threads filled in
  Bytes headers, parsing;
  std::array<Bytes, 3> weights;  // by Held
  DensePolicy dense;
  PageLayout layout;
  Bytes page, least_scratch, sampling, logits;
  uint32_t least_rows;
  Bytes verify_scratch;  // for those or for drafts, beyond the least
  Bytes expert_floor, all_experts;
  // The parts of the weights and of the expert floor that have lines of their own.
  Bytes draft_weights, draft_experts, pinned_experts;
  Bytes exchange;  // with other ranks

 private:
  std::vector<PlanItem> around(const std::vector<PlanItem>& own) const;
};

}  // namespace plimsoll

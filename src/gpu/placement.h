// Which blocks of a model run on the GPU. Both sides give the same bits, so this decides only speed and memory.
#pragma once

#include <tuple>
#include <vector>

#include "model/inventory.h"

namespace plimsoll {

struct Placement {
  std::vector<bool> attention, feed_forward;  // by layer; they may end early
  bool head = false;

  // All that the GPU can do of the first `stages` stages. A stage is a layer, and the last one is the head.
  static Placement of_first(uint32_t stages, const ModelSpec& spec);
  static uint32_t stages_of(const ModelSpec& spec) { return static_cast<uint32_t>(spec.layers.size()) + 1; }

  bool has_attention(uint32_t layer) const { return layer < attention.size() && attention[layer]; }
  bool has_feed_forward(uint32_t layer) const { return layer < feed_forward.size() && feed_forward[layer]; }
  uint32_t attention_count() const;
  uint32_t feed_forward_count() const;
  bool empty() const { return attention_count() + feed_forward_count() == 0 && !head; }
};

// The dense weights that each side holds. The vectors, which are small, are also kept on the host.
ResidentList gpu_resident_list(const ModelSpec& spec, const Placement& placement);
ResidentList host_resident_list(const ModelSpec& spec, const Placement& placement, bool with_embedding);

// The experts that may be computed on the GPU.
ExpertSet gpu_expert_set(const ModelSpec& spec, const Placement& placement);

// Orders tensors by their place on disk, and tells whether two are the same.
inline auto tensor_identity(const StoredMatrix& stored) {
  return std::tuple(stored.file, stored.offset, stored.rows, stored.columns, stored.type);
}

}  // namespace plimsoll

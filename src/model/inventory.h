// Which of a model's tensors stay in memory and which are streamed.
#pragma once

#include "model/spec.h"
#include "store/dense_policy.h"
#include "store/expert_cache.h"
#include "store/resident_weights.h"

namespace plimsoll {

// What a GPU with this share holds, and the matrices of its sublayers that it leaves to the host.
ResidentList gpu_list(const ModelSpec& spec, const GpuShare& share);
std::vector<StoredMatrix> left_beside_gpu(const ModelSpec& spec, const GpuShare& share);

// Everything but the routed experts and the GPU's matrices. An untied embedding table is left on disk unless
// `with_embedding`.
ResidentList resident_list(const ModelSpec& spec, bool with_embedding);

// The trunk's matrices by sublayer, and then the head in bands.
DenseSet dense_set(const ModelSpec& spec);
// What is left of resident_list() without those.
ResidentList list_beside_dense(const ModelSpec& spec);

// Points into `spec`, and has a layer for each sublayer. Copies of one block share their experts.
ExpertSet expert_set(const ModelSpec& spec, uint32_t kept = 0);

// For each sublayer of the trunk, its experts or null; and the biases and factors that those need.
std::vector<const Experts*> routed_experts(const ModelSpec& spec);
ResidentList expert_vectors(const ModelSpec& spec);

// The part of resident_list() that is the draft layer's; empty unless the spec is drafting.
ResidentList draft_resident_list(const ModelSpec& spec);

// An upper bound on the heap that the spec and the stores built from it hold.
Bytes spec_heap_bytes(const ModelSpec& spec);

}  // namespace plimsoll

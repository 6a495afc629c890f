#include "model/inventory.h"

#include <algorithm>

namespace plimsoll {
namespace {

void add(ResidentList& list, const StoredMlp& mlp) {
  list.matrices.insert(list.matrices.end(), {mlp.gate, mlp.up, mlp.down});
}

void add(ResidentList& list, const GqaSpec& gqa) {
  list.matrices.insert(list.matrices.end(), {gqa.query, gqa.key, gqa.value, gqa.output});
  list.vectors.insert(list.vectors.end(),
                      {gqa.query_bias, gqa.key_bias, gqa.value_bias, gqa.output_bias, gqa.query_norm, gqa.key_norm});
}

void add(ResidentList& list, const DenseSpec& dense) { add(list, dense.mlp); }

void add(ResidentList& list, const MoeSpec& moe) {
  list.matrices.push_back(moe.router);
  if (moe.shared) add(list, *moe.shared);
}

}  // namespace

ResidentList resident_list(const ModelSpec& spec, bool with_embedding) {
  ResidentList list{.matrices = {head_of(spec)}, .vectors = {spec.final_norm, spec.rope.divisors}};
  if (with_embedding) list.matrices.push_back(spec.embedding);
  for (const LayerSpec& layer : spec.layers) {
    list.vectors.insert(list.vectors.end(), {layer.attention_norm, layer.feed_forward_norm});
    std::visit([&](const auto& block) { add(list, block); }, layer.attention);
    std::visit([&](const auto& block) { add(list, block); }, layer.feed_forward);
  }
  return list;
}

ExpertSet expert_set(const ModelSpec& spec) {
  ExpertSet set;
  for (const LayerSpec& layer : spec.layers) {
    const auto* moe = std::get_if<MoeSpec>(&layer.feed_forward);
    set.layers.push_back(moe != nullptr ? moe->experts : std::span<const StoredMlp>());
    if (moe != nullptr) set.used_per_token = std::max(set.used_per_token, moe->experts_used);
  }
  return set;
}

Bytes spec_heap_bytes(const ModelSpec& spec) {
  constexpr Bytes kPerLayer = KiB(8);  // its spec, and its entries among the resident weights
  const ExpertSet experts = expert_set(spec);
  Bytes total = kPerLayer * spec.layers.size() + ExpertCache::heap_bytes(experts);
  for (const LayerSpec& layer : spec.layers) {
    if (const auto* moe = std::get_if<MoeSpec>(&layer.feed_forward)) {
      total += Bytes(sizeof(StoredMlp)) * moe->experts.capacity();
    }
  }
  return total;
}

}  // namespace plimsoll

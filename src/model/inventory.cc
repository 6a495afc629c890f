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

void add(ResidentList& list, const MlaSpec& mla) {
  list.matrices.insert(list.matrices.end(), {mla.query_down, mla.query, mla.latent, mla.key_absorb, mla.value_up,
                                             mla.key_value_up, mla.output});
  list.vectors.insert(list.vectors.end(), {mla.query_norm, mla.latent_norm});
  if (!mla.indexer) return;
  list.matrices.insert(list.matrices.end(), {mla.indexer->query, mla.indexer->key, mla.indexer->head_weights});
  list.vectors.insert(list.vectors.end(), {mla.indexer->key_norm, mla.indexer->key_norm_bias});
}

void add(ResidentList& list, const DenseSpec& dense) { add(list, dense.mlp); }

void add(ResidentList& list, const MoeSpec& moe) {
  list.matrices.push_back(moe.router);
  list.vectors.push_back(moe.choice_bias);
  if (moe.shared) add(list, *moe.shared);
}

void add(ResidentList& list, const LayerSpec& layer) {
  list.vectors.insert(list.vectors.end(), {layer.attention_norm, layer.feed_forward_norm});
  std::visit([&](const auto& block) { add(list, block); }, layer.attention);
  std::visit([&](const auto& block) { add(list, block); }, layer.feed_forward);
}

Bytes layer_heap_bytes(const LayerSpec& layer) {
  constexpr Bytes kPerLayer = KiB(8);  // its spec, and its entries among the resident weights
  const auto* moe = std::get_if<MoeSpec>(&layer.feed_forward);
  return kPerLayer + Bytes(sizeof(StoredMlp)) * (moe != nullptr ? moe->experts.capacity() : 0);
}

}  // namespace

ResidentList resident_list(const ModelSpec& spec, bool with_embedding) {
  ResidentList list = draft_resident_list(spec);
  list.matrices.push_back(head_of(spec));
  list.vectors.insert(list.vectors.end(), {spec.final_norm, spec.rope.divisors});
  if (with_embedding) list.matrices.push_back(spec.embedding);
  for (const LayerSpec& layer : spec.layers) add(list, layer);
  return list;
}

ExpertSet expert_set(const ModelSpec& spec, uint32_t kept) {
  ExpertSet set{.kept = kept};
  for (uint32_t layer = 0; layer < spec.layer_count(); ++layer) {
    const auto* moe = std::get_if<MoeSpec>(&spec.layer(layer).feed_forward);
    set.layers.push_back(moe != nullptr ? moe->experts : std::span<const StoredMlp>());
    if (moe != nullptr) set.used_per_token = std::max(set.used_per_token, moe->experts_used);
  }
  return set;
}

ResidentList draft_resident_list(const ModelSpec& spec) {
  if (!spec.drafting) return {};
  const DraftSpec& draft = *spec.draft;
  ResidentList list{.matrices = {draft.join}, .vectors = {draft.embedding_norm, draft.state_norm, draft.final_norm}};
  add(list, draft.layer);
  return list;
}

Bytes spec_heap_bytes(const ModelSpec& spec) {
  Bytes total = ExpertCache::heap_bytes(expert_set(spec));
  for (const LayerSpec& layer : spec.layers) total += layer_heap_bytes(layer);
  return spec.draft ? total + layer_heap_bytes(spec.draft->layer) : total;
}

}  // namespace plimsoll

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
  list.vectors.push_back(gqa.sinks);
  if (!gqa.cca) return;
  const CcaSpec& cca = *gqa.cca;
  list.matrices.insert(list.matrices.end(), {cca.head_taps, cca.delayed_value});
  list.vectors.insert(list.vectors.end(), {cca.channel_taps, cca.channel_bias, cca.head_bias, cca.key_scales});
}

void add(ResidentList& list, const DeltaNetSpec& net) {
  list.matrices.insert(list.matrices.end(), {net.input, net.strength, net.step, net.gate, net.output});
  list.vectors.insert(list.vectors.end(), {net.taps, net.step_bias, net.rates, net.norm});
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
  list.matrices.insert(list.matrices.end(), {moe.router, moe.shared_gate});
  list.vectors.insert(list.vectors.end(), {moe.choice_bias, moe.router_bias});
  if (moe.shared) add(list, *moe.shared);
  if (const auto& clamped = moe.clamped) {
    list.vectors.insert(list.vectors.end(), {clamped->gate_bias, clamped->up_bias, clamped->down_bias});
  }
  if (const auto& net = moe.router_net) {
    list.matrices.insert(list.matrices.end(), {net->first, net->second, net->output});
    list.vectors.insert(list.vectors.end(), {net->carry_scale, net->norm, net->first_bias, net->second_bias});
  }
}

void add(ResidentList& list, const Rescaling& rescaling) {
  list.vectors.insert(list.vectors.end(), {rescaling.bias, rescaling.scale});
}

void add(ResidentList& list, const LayerSpec& layer) {
  list.vectors.insert(list.vectors.end(), {layer.attention_norm, layer.feed_forward_norm});
  for (const JoinSpec& join : {layer.attention_join, layer.feed_forward_join}) {
    add(list, join.residual);
    add(list, join.branch);
  }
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
  add(list, spec.embedding_rescaling);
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

#include "gpu/placement.h"

#include <algorithm>

#include "gpu/accelerator.h"

namespace plimsoll {
namespace {

bool multiplies_all(std::initializer_list<StoredMatrix> matrices) {
  return std::ranges::all_of(matrices, gpu_multiplies);
}

bool can_run(const StoredMlp& mlp) { return multiplies_all({mlp.gate, mlp.up, mlp.down}); }

bool is_plain(const JoinSpec& join) { return !join.residual.scale.present() && !join.branch.scale.present(); }
bool is_plain(const GqaSpec& gqa) { return !gqa.gated && gqa.window == 0 && !gqa.sinks.present() && !gqa.cca; }
bool is_plain(const MoeSpec& moe) {
  return !moe.router_bias.present() && !moe.shared_gate.present() && !moe.clamped && !moe.router_net;
}

bool can_attend(const LayerSpec& layer) {
  const auto* gqa = std::get_if<GqaSpec>(&layer.attention);
  return gqa != nullptr && is_plain(*gqa) && is_plain(layer.attention_join) &&
         gqa->head_size <= Accelerator::kLargestHead && multiplies_all({gqa->query, gqa->key, gqa->value, gqa->output});
}

bool can_feed_forward(const LayerSpec& layer) {
  if (!is_plain(layer.feed_forward_join)) return false;
  if (const auto* dense = std::get_if<DenseSpec>(&layer.feed_forward)) return can_run(dense->mlp);
  const auto& moe = std::get<MoeSpec>(layer.feed_forward);
  return is_plain(moe) && gpu_multiplies(moe.router) && can_run(moe.experts.front()) &&
         (!moe.shared || can_run(*moe.shared));
}

void add_attention(ResidentList& list, const LayerSpec& layer) {
  const auto& gqa = std::get<GqaSpec>(layer.attention);
  list.matrices.insert(list.matrices.end(), {gqa.query, gqa.key, gqa.value, gqa.output});
  list.vectors.insert(list.vectors.end(), {layer.attention_norm, gqa.query_bias, gqa.key_bias, gqa.value_bias,
                                           gqa.output_bias, gqa.query_norm, gqa.key_norm});
}

void add_feed_forward(ResidentList& list, const LayerSpec& layer) {
  const auto add = [&](const StoredMlp& mlp) {
    list.matrices.insert(list.matrices.end(), {mlp.gate, mlp.up, mlp.down});
  };
  list.vectors.push_back(layer.feed_forward_norm);
  if (const auto* dense = std::get_if<DenseSpec>(&layer.feed_forward)) return add(dense->mlp);
  const auto& moe = std::get<MoeSpec>(layer.feed_forward);
  list.matrices.push_back(moe.router);
  if (moe.shared) add(*moe.shared);
}

}  // namespace

bool gpu_multiplies(const StoredMatrix& matrix) {
  return matrix.columns % 32 == 0 && std::ranges::find(kGpuWeightTypes, matrix.type) != kGpuWeightTypes.end();
}

Placement Placement::of_first(uint32_t stages, const ModelSpec& spec) {
  Placement placement{.head = stages > spec.layers.size() && gpu_multiplies(head_of(spec))};
  for (const LayerSpec& layer : std::span(spec.layers).first(std::min<size_t>(stages, spec.layers.size()))) {
    placement.attention.push_back(can_attend(layer));
    placement.feed_forward.push_back(can_feed_forward(layer));
  }
  return placement;
}

uint32_t Placement::attention_count() const { return static_cast<uint32_t>(std::ranges::count(attention, true)); }
uint32_t Placement::feed_forward_count() const { return static_cast<uint32_t>(std::ranges::count(feed_forward, true)); }

ResidentList gpu_resident_list(const ModelSpec& spec, const Placement& placement) {
  ResidentList list;
  if (placement.head) list = {.matrices = {head_of(spec)}, .vectors = {spec.final_norm}};
  if (placement.head && spec.drafting) list.vectors.push_back(spec.draft->final_norm);
  for (uint32_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (placement.has_attention(layer)) add_attention(list, spec.layers[layer]);
    if (placement.has_feed_forward(layer)) add_feed_forward(list, spec.layers[layer]);
  }
  return list;
}

ResidentList host_resident_list(const ModelSpec& spec, const Placement& placement, bool with_embedding) {
  // Both lists have an entry for each use, so a matrix that both sides use stays.
  ResidentList all = resident_list(spec, with_embedding), moved = gpu_resident_list(spec, placement);
  std::ranges::sort(all.matrices, {}, tensor_identity);
  std::ranges::sort(moved.matrices, {}, tensor_identity);
  ResidentList list{.vectors = std::move(all.vectors)};
  std::ranges::set_difference(all.matrices, moved.matrices, std::back_inserter(list.matrices), {}, tensor_identity,
                              tensor_identity);
  return list;
}

ExpertSet gpu_expert_set(const ModelSpec& spec, const Placement& placement) {
  ExpertSet set = expert_set(spec);
  for (uint32_t layer = 0; layer < set.layers.size(); ++layer) {
    if (!placement.has_feed_forward(layer)) set.layers[layer] = {};
  }
  return set;
}

}  // namespace plimsoll

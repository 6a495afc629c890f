#include "model/blocks/sparse_gqa.h"

#include <tuple>

#include "model/blocks/indexer.h"

namespace plimsoll::modeling {
namespace {

// The context's rows are each head's keys, each head's values, and then the indexer's keys.
void choose_runs(const Step& step, const SparseGqa& block, const SparseGqa::Scratch& scratch) {
  Device& device = step.device;
  const KeyRows& context = step.context->key_rows.back();
  const DeviceFloats keys = scratch.index_keys, queries = scratch.index_queries.as_heads(keys.size);
  device.multiply(step.input, {{block.index_key, keys}});
  device.pool({.values = keys, .run = block.run_tokens, .out = keys}, step.context->state);
  device.rms_norm(keys, block.index_key_norm, step.epsilon, keys);
  device.rotate(keys, step.rotations[block.run_rope]);
  device.store(context, {}, keys);
  if (longest_context_of(step.batch) / block.run_tokens > block.top_runs) {
    device.multiply(step.input, {{block.index_query, scratch.index_queries}});
    device.rms_norm(queries, block.index_query_norm, step.epsilon, queries);
    device.rotate(queries, step.rotations[block.gqa.rope]);
  }
  device.choose_rows(context, queries, {}, scratch.chosen);
}

uint32_t read_indexed_run(Settings& settings, uint32_t layer) {
  constexpr Name kRun{"attention.compress_ratios", "indexer_compress_ratio"};
  if (const std::vector<double> runs = settings.numbers(kRun); layer < runs.size() && runs[layer] == 0) {
    settings.refuse(
        "{} is 0 for layer {}, which would switch its indexer off; the file was converted wrongly, so use another",
        settings.key(kRun), layer);
  }
  return require_run(settings, kRun, settings.count_of_layer(kRun, layer, kPageRows));
}

}  // namespace

// With its state it is never shifted, so no stored value counts as rotated.
void SparseGqa::needs(Needs& needs) const {
  gqa.needs(needs);
  needs.kv.reset();
  for (const RowKind kind : {RowKind::kKeys, RowKind::kValues}) {
    needs.key_rows.insert(needs.key_rows.end(), gqa.kv_heads, {.kind = kind, .plain = gqa.head_size});
  }
  needs.add_matrices({index_query, index_key});
  needs.add_vectors({index_query_norm, index_key_norm});
  needs.key_rows.push_back(
      {.kind = RowKind::kIndexerKeys, .plain = index_key.rows, .may_quantize = false, .run = run_tokens});
  needs.chosen_rows = top_runs;
  needs.state_floats = Pooling::state_floats(index_key.rows);
  needs.state_inputs = index_key.rows;
}

SparseGqa::Scratch SparseGqa::carve(ScratchArena& arena) const {
  return {.gqa = gqa.carve(arena),
          .index_queries = arena.take(index_query.rows),
          .index_keys = arena.take(index_key.rows),
          .chosen = arena.take<uint32_t>(top_runs + 1)};
}

Status SparseGqa::run(const Step& step, const Scratch& scratch) const {
  const std::span<const KeyRows> rows = step.context->key_rows;
  const std::span<const KeyRows> keys = rows.first(gqa.kv_heads), values = rows.subspan(gqa.kv_heads, gqa.kv_heads);
  gqa.project(step, scratch.gqa);
  const Attention attention = gqa.finish_projections(step, scratch.gqa);
  for (uint32_t head = 0; head < gqa.kv_heads; ++head) {
    step.device.store(keys[head], {}, attention.keys.take_heads(head, 1));
    step.device.store(values[head], {}, attention.values.take_heads(head, 1));
  }
  choose_runs(step, *this, scratch);
  step.device.attend(keys, values,
                     {.queries = attention.queries,
                      .score_scale = attention.score_scale,
                      .out = attention.out,
                      .chosen = scratch.chosen,
                      .chosen_run = run_tokens});
  gqa.project_results(step, scratch.gqa);
  return {};
}

SparseGqa read_sparse_gqa(const Layer& layer, const GqaOptions& options, uint32_t rotated_size, uint32_t run_rope) {
  Settings& settings = layer.settings;
  SparseGqa block{
      .gqa = read_gqa(layer, options), .run_tokens = read_indexed_run(settings, layer.index), .run_rope = run_rope};
  if (block.gqa.head_size % KeyRows::kScaleValues != 0 || 2 * block.gqa.head_size > KeyRows::kMostWidth) {
    settings.refuse("the head size is {}, but with an indexer it must be a multiple of {} up to {}",
                    block.gqa.head_size, KeyRows::kScaleValues, KeyRows::kMostWidth / 2);
  }
  block.top_runs =
      settings.multiple({"attention.indexer.top_k", "indexer_budget"}, block.run_tokens, kMostTopK) / block.run_tokens;
  settings.require_neutral({"", "indexer_kv_heads"}, 1, "an indexer with several keys");
  const auto [heads, size] = read_indexer_shape(settings, "indexer_n_heads", "indexer_head_dim", rotated_size);
  std::tie(block.index_query, block.index_key) =
      layer.read_pair({{"indexer.q_proj", ""}, heads * size}, {{"indexer.k_proj", ""}, size},
                      {"", "self_attn.indexer.index_qk_proj"}, layer.width);
  block.index_query_norm = layer.tensors.norm(layer.weight({"indexer.q_norm", "self_attn.indexer.q_layernorm"}), size);
  block.index_key_norm = layer.tensors.norm(layer.weight({"indexer.k_norm", "self_attn.indexer.k_layernorm"}), size);
  return block;
}

}  // namespace plimsoll::modeling

#include "model/blocks/compressed_attention.h"

#include <cmath>

#include "model/blocks/indexer.h"
#include "model/reader/heads.h"

namespace plimsoll::modeling {
namespace {

using Compressor = CompressedAttention::Compressor;
using Scratch = CompressedAttention::Scratch;

constexpr uint32_t kMostOutputGroups = 16;

// The context's rows, as far as a layer has them.
constexpr size_t kWindowRows = 0, kPooledRows = 1, kIndexerRows = 2;

void rotate_last(const Step& step, DeviceFloats heads, uint32_t rope) {
  const Rotation& rotation = step.rotations[rope];
  step.device.rotate(heads.take_values(heads.size - rotation.angles.size, rotation.angles.size), rotation);
}

void add_needs(const Compressor& compressor, RowKind kind, Needs& needs) {
  needs.add_matrices({compressor.values, compressor.scores});
  needs.add_vectors({compressor.position_bias, compressor.norm});
  needs.key_rows.push_back({.kind = kind,
                            .plain = compressor.norm.columns,
                            .may_quantize = kind != RowKind::kIndexerKeys,
                            .run = compressor.run});
  needs.state_floats += Pooling::state_floats(compressor.values.rows);
  needs.state_inputs += size_t{2} * compressor.values.rows;
}

void compress(const Step& step, const Compressor& compressor, const Scratch& scratch, size_t rows, StateFloats state) {
  const DeviceFloats values = scratch.values.take_values(0, compressor.values.rows);
  const DeviceFloats scores = scratch.scores.take_values(0, values.size);
  const DeviceFloats pooled = scratch.pooled.take_values(0, compressor.norm.columns);
  step.device.multiply(step.input, {{compressor.values, values}, {compressor.scores, scores}});
  step.device.pool({values, compressor.run, scores, compressor.position_bias, pooled}, state);
  step.device.rms_norm(pooled, compressor.norm, step.epsilon, pooled);
  rotate_last(step, pooled, compressor.rope);
  step.device.store(step.context->key_rows[rows], {}, pooled);
}

void choose(const Step& step, const CompressedAttention& block, const Scratch& scratch) {
  const CompressedAttention::RowIndexer& indexer = *block.indexer;
  const StateFloats state = step.context->state.after(Pooling::state_floats(block.compressor->values.rows));
  compress(step, indexer.keys, scratch, kIndexerRows, state);
  const DeviceFloats queries = scratch.index_queries.as_heads(indexer.keys.norm.columns);
  if (longest_context_of(step.batch) / indexer.keys.run > indexer.top_k) {
    step.device.multiply(scratch.compressed, {{indexer.query, scratch.index_queries}});
    step.device.multiply(step.input, {{indexer.head_weights, scratch.index_weights}});
    rotate_last(step, queries, block.rope);
  }
  step.device.choose_rows(step.context->key_rows[kIndexerRows], queries, scratch.index_weights, scratch.chosen);
}

Compressor read_compressor(const Layer& layer, Name stem, uint32_t size, const CompressedOptions& options) {
  const auto path = [&](Name name) {
    return layer.path(std::string(layer.settings.pick(stem)).append(layer.settings.pick(name)));
  };
  const uint32_t width = size * (options.run == kIndexedRun ? 2 : 1);
  return {.run = options.run,
          .rope = options.run_rope,
          .values = layer.tensors.matrix(path({"kv.weight", "wkv.weight"}), width, layer.width),
          .scores = layer.tensors.matrix(path({"gate.weight", "wgate.weight"}), width, layer.width),
          .position_bias = layer.tensors.floats(path({"ape.weight", "ape"}), options.run, width),
          .norm = layer.tensors.vector(path({"norm.weight", "norm.weight"}), size)};
}

CompressedAttention::RowIndexer read_row_indexer(const Layer& layer, uint32_t query_rank,
                                                 const CompressedOptions& options) {
  const auto [heads, size] =
      read_indexer_shape(layer.settings, "index_n_heads", "index_head_dim", options.rotated_size);
  return {
      .keys = read_compressor(layer, {"indexer_compressor_", "attn.indexer.compressor."}, size, options),
      .top_k = layer.settings.count({"attention.indexer.top_k", "index_topk"}, kMostTopK),
      .query = layer.tensors.matrix(layer.weight({"indexer.attn_q_b", "attn.indexer.wq_b"}), heads * size, query_rank),
      .head_weights =
          layer.tensors.matrix(layer.weight({"indexer.proj", "attn.indexer.weights_proj"}), heads, layer.width)};
}

void read_output(const Layer& layer, CompressedAttention& block) {
  constexpr Name kGroups{"attention.output_group_count", "o_groups"};
  Settings& settings = layer.settings;
  const uint32_t groups = settings.count(kGroups, std::min(block.heads, kMostOutputGroups));
  if (block.heads % groups != 0) {
    settings.refuse("{} is {}, which does not divide the {} heads", settings.key(kGroups), groups, block.heads);
  }
  const uint32_t rank = settings.count({"attention.output_lora_rank", "o_lora_rank"}, kMostWidth / groups);
  const StoredMatrix all = layer.tensors.matrix(layer.weight({"attn_output_a", "attn.wo_a"}), groups * rank,
                                                block.heads / groups * block.head_size);
  for (uint64_t group = 0; group < groups; ++group) block.output_down.push_back(all.slice(group * rank, rank));
  block.output = layer.tensors.matrix(layer.weight({"attn_output_b", "attn.wo_b"}), layer.width, groups * rank);
}

}  // namespace

// With its state it is never shifted, so no stored value counts as rotated.
void CompressedAttention::needs(Needs& needs) const {
  needs.add_divisible({query_down, query, row, output});
  needs.matrices.insert(needs.matrices.end(), output_down.begin(), output_down.end());
  needs.add_vectors({query_norm, row_norm, sinks});
  needs.key_rows.push_back({.plain = head_size, .window = window});
  if (compressor) add_needs(*compressor, RowKind::kLatents, needs);
  if (!indexer) return;
  add_needs(indexer->keys, RowKind::kIndexerKeys, needs);
  needs.add_matrices({indexer->query, indexer->head_weights});
  needs.chosen_rows = indexer->top_k;
}

Scratch CompressedAttention::carve(ScratchArena& arena) const {
  const RowIndexer index = indexer.value_or(RowIndexer{});
  const uint32_t pooled = std::max(compressor ? compressor->values.rows : 0, index.keys.values.rows);
  return {.compressed = arena.take(query_down.rows),
          .queries = arena.take(query.rows),
          .rows = arena.take(head_size),
          .low = arena.take(output.columns),
          .values = arena.take(pooled),
          .scores = arena.take(pooled),
          .pooled = arena.take(pooled),
          .index_queries = arena.take(index.query.rows),
          .index_weights = arena.take(index.head_weights.rows),
          .chosen = arena.take<uint32_t>(indexer ? index.top_k + 1 : 0)};
}

// Only a draft layer is asked for this. It has no compressor, and its rows lie in context pages.
void CompressedAttention::store(const Step& step, const Scratch& scratch) const {
  step.device.multiply(step.input, {{row, scratch.rows}});
  step.device.rms_norm(scratch.rows, row_norm, step.epsilon, scratch.rows);
  rotate_last(step, scratch.rows, rope);
  step.device.store(step.context->key_rows[kWindowRows], {}, scratch.rows);
}

Status CompressedAttention::run(const Step& step, const Scratch& scratch) const {
  Device& device = step.device;
  const std::vector<KeyRows>& context = step.context->key_rows;
  const DeviceFloats queries = scratch.queries.as_heads(head_size);
  device.multiply(step.input, {{query_down, scratch.compressed}, {row, scratch.rows}});
  device.rms_norm(scratch.compressed, query_norm, step.epsilon, scratch.compressed);
  device.multiply(scratch.compressed, {{query, scratch.queries}});
  device.rms_norm(queries, {}, step.epsilon, queries);
  rotate_last(step, queries, rope);
  device.rms_norm(scratch.rows, row_norm, step.epsilon, scratch.rows);
  rotate_last(step, scratch.rows, rope);
  if (compressor) compress(step, *compressor, scratch, kPooledRows, step.context->state);
  if (indexer) choose(step, *this, scratch);

  device.attend(context[kWindowRows], scratch.rows, compressor ? &context[kPooledRows] : nullptr,
                {.queries = queries,
                 .score_scale = 1 / std::sqrt(static_cast<float>(head_size)),
                 .out = queries,
                 .chosen = scratch.chosen,
                 .sinks = sinks});
  rotate_last(step, queries, rope_back);
  for (uint32_t group = 0; group < output_down.size(); ++group) {
    const StoredMatrix& down = output_down[group];
    device.multiply(scratch.queries.take_values(group * down.columns, down.columns),
                    {{down, scratch.low.take_values(group * down.rows, down.rows)}});
  }
  device.multiply(scratch.low, {{output, step.output}});
  return {};
}

CompressedAttention read_compressed_attention(const Layer& layer, const CompressedOptions& options) {
  Settings& settings = layer.settings;
  Tensors& tensors = layer.tensors;
  settings.require_neutral(kKvHeads, 1, "several rows for each token");
  CompressedAttention block{
      .heads = settings.count(kHeads, kMostHeads),
      .head_size = settings.multiple({"attention.key_length", "head_dim"}, KeyRows::kScaleValues, KeyRows::kMostWidth),
      .window = settings.count({"attention.sliding_window", "sliding_window"}, kMostContext),
      .rope = options.rope,
      .rope_back = options.rope_back};
  const uint32_t rank = settings.count({"attention.q_lora_rank", "q_lora_rank"}, kMostWidth);
  block.query_down = tensors.matrix(layer.weight({"attn_q_a", "attn.wq_a"}), rank, layer.width);
  block.query_norm = tensors.vector(layer.weight({"attn_q_a_norm", "attn.q_norm"}), rank);
  block.query = tensors.matrix(layer.weight({"attn_q_b", "attn.wq_b"}), block.heads * block.head_size, rank);
  block.row = tensors.matrix(layer.weight({"attn_kv", "attn.wkv"}), block.head_size, layer.width);
  const std::string as_saved = layer.path("attn.norm.weight");  // by transformers
  block.row_norm = tensors.vector(tensors.has(as_saved) ? as_saved : layer.weight({"attn_kv_a_norm", "attn.kv_norm"}),
                                  block.head_size);
  block.sinks = tensors.vector(layer.path(settings.pick({"attn_sinks.weight", "attn.attn_sink"})), block.heads);
  if (options.run > 0)
    block.compressor = read_compressor(layer, {"attn_compressor_", "attn.compressor."}, block.head_size, options);
  if (options.run == kIndexedRun) block.indexer = read_row_indexer(layer, rank, options);
  read_output(layer, block);
  return block;
}

}  // namespace plimsoll::modeling

#include "model/blocks/indexer.h"

#include <bit>

#include "kernels/latent_attention.h"

namespace plimsoll::modeling {
namespace {

constexpr Name kIndexerQuery{"indexer.attn_q_b", "self_attn.indexer.wq_b"};
constexpr Name kIndexerKey{"indexer.attn_k", "self_attn.indexer.wk"};
constexpr Name kIndexerKeyNorm{"indexer.k_norm", "self_attn.indexer.k_norm"};
constexpr Name kIndexerHeadWeights{"indexer.proj", "self_attn.indexer.weights_proj"};

}  // namespace

void Indexer::needs(Needs& needs) const {
  needs.add_matrices({query, key, head_weights, pool_scores});
  needs.add_vectors({key_norm, key_norm_bias, position_bias});
  if (run > 1) {
    needs.state_floats = Pooling::state_floats(head_size);
    needs.state_inputs = size_t{2} * head_size;
  }
  // Coarser keys would change which rows are chosen, and they are a small part of the page.
  needs.key_rows.push_back({.kind = RowKind::kIndexerKeys,
                            .rotated = rotated_size,
                            .plain = head_size - rotated_size,
                            .rope = rope,
                            .may_quantize = false,
                            .run = run});
}

Indexer::Scratch Indexer::carve(ScratchArena& arena) const {
  return {.keys = arena.take(head_size),
          .queries = arena.take(query.rows),
          .weights = arena.take(heads),
          .pool_scores = arena.take(pool_scores.rows)};
}

void Indexer::store(const Step& step, const Scratch& scratch, const KeyRows& context) const {
  constexpr float kNormEpsilon = 1e-6F;
  Device& device = step.device;
  device.multiply(step.input, {{key, scratch.keys}, {pool_scores, scratch.pool_scores}});
  device.subtract_mean(scratch.keys);
  device.rms_norm(scratch.keys, key_norm, kNormEpsilon, scratch.keys);
  device.add_bias(scratch.keys, key_norm_bias);
  if (run > 1) device.pool({scratch.keys, run, scratch.pool_scores, position_bias, scratch.keys}, step.context->state);
  device.rotate(scratch.keys, step.rotations[rope]);
  device.store(context, scratch.keys.take_values(0, rotated_size),
               scratch.keys.take_values(rotated_size, context.plain));
}

// The published scores have a further constant factor, which cannot change their order.
void Indexer::choose(const Step& step, const Scratch& scratch, const KeyRows& context, DeviceFloats compressed_query,
                     DeviceIndices chosen) const {
  Device& device = step.device;
  const DeviceFloats queries = scratch.queries.as_heads(head_size);
  if (longest_context_of(step.batch) / run >= chosen.size) {
    device.multiply(compressed_query, {{query, scratch.queries}});
    device.multiply(step.input, {{head_weights, scratch.weights}});
    device.rotate(queries, step.rotations[rope]);
  }
  device.choose_rows(context, queries, scratch.weights, chosen);
}

std::optional<std::string> missing_indexer_tensor(const Layer& layer) {
  for (const std::string& name : {layer.weight(kIndexerQuery), layer.weight(kIndexerKey), layer.weight(kIndexerKeyNorm),
                                  layer.bias(kIndexerKeyNorm), layer.weight(kIndexerHeadWeights)}) {
    if (!layer.tensors.has(name)) return name;
  }
  return std::nullopt;
}

IndexerShape read_indexer_shape(Settings& settings, std::string_view heads_key, std::string_view size_key,
                                uint32_t rotated_size) {
  const Name size_name{"attention.indexer.key_length", size_key};
  const uint32_t size = settings.multiple(size_name, KeyRows::kWidthStep, IndexerQuery::kMostHeadSize);
  if (size < rotated_size) {
    settings.refuse("{} is {}, but {} values are rotated", settings.key(size_name), size, rotated_size);
  }
  const uint32_t most_heads =
      std::min(IndexerQuery::kMostHeads, IndexerQuery::kMostValues / size / kLatentHeads * kLatentHeads);
  return {settings.count({"attention.indexer.head_count", heads_key}, most_heads), size};
}

uint32_t require_run(Settings& settings, Name name, uint32_t run) {
  if (std::has_single_bit(run)) return run;
  settings.refuse("{} asks for runs of {} tokens, but their length must be a power of two", settings.key(name), run);
  return 1;
}

Indexer read_indexer(const Layer& layer, uint32_t rotated_size, uint32_t query_rank, uint32_t rope) {
  const auto [heads, head_size] = read_indexer_shape(layer.settings, "index_n_heads", "index_head_dim", rotated_size);
  Indexer indexer{.heads = heads, .head_size = head_size, .rotated_size = rotated_size, .rope = rope};
  indexer.query = layer.tensors.matrix(layer.weight(kIndexerQuery), indexer.heads * indexer.head_size, query_rank);
  indexer.key = layer.tensors.matrix(layer.weight(kIndexerKey), indexer.head_size, layer.width);
  indexer.key_norm = layer.tensors.vector(layer.weight(kIndexerKeyNorm), indexer.head_size);
  indexer.key_norm_bias = layer.tensors.vector(layer.bias(kIndexerKeyNorm), indexer.head_size);
  indexer.head_weights = layer.tensors.matrix(layer.weight(kIndexerHeadWeights), indexer.heads, layer.width);
  return indexer;
}

}  // namespace plimsoll::modeling

#include "model/blocks/mla.h"

#include <cmath>

#include "kernels/latent_attention.h"
#include "model/reader/heads.h"
#include "model/reader/rope.h"

namespace plimsoll::modeling {
namespace {

constexpr std::string_view kChosenRows = "chosen rows";

constexpr Name kRotatedSize{"rope.dimension_count", "qk_rope_head_dim"};
constexpr Name kQueryRank{"attention.q_lora_rank", "q_lora_rank"};

// Newer GGUFs give the cache's sizes under the usual key, and the heads' under another.
uint32_t read_head_part(Settings& settings, std::string_view newer_key, Name name) {
  return settings.count(settings.has({newer_key, ""}) ? Name{newer_key, ""} : name, KeyRows::kMostWidth);
}

Mla read_geometry(const Layer& layer, bool rotated) {
  Settings& settings = layer.settings;
  Mla mla;
  mla.heads = settings.count(kHeads, kMostHeads);
  if (rotated) {
    mla.rotated_size = read_latent_rotated_size(settings, layer.width);
  } else {
    settings.require_neutral(kRotatedSize, 0, "a rotation in this family");
  }
  mla.latent_size = settings.multiple({"attention.kv_lora_rank", "kv_lora_rank"}, KeyRows::kScaleValues,
                                      KeyRows::kMostWidth - mla.rotated_size);
  mla.value_size = read_head_part(settings, "attention.value_length_mla", {"attention.value_length", "v_head_dim"});
  mla.plain_size = read_head_part(settings, "attention.key_length_mla", {"attention.key_length", "qk_nope_head_dim"});
  if (settings.is_gguf() && mla.plain_size > mla.rotated_size) {
    mla.plain_size -= mla.rotated_size;
  } else if (settings.is_gguf()) {
    settings.refuse("a key has {} values, but must have more than the {} that are rotated", mla.plain_size,
                    mla.rotated_size);
  }
  mla.score_scale = static_cast<float>(read_yarn_score_factor(settings) / std::sqrt(mla.plain_size + mla.rotated_size));
  if (!std::isfinite(mla.score_scale)) settings.refuse("the settings of YaRN give a score scale that is not finite");
  return mla;
}

void read_queries(const Layer& layer, Mla& mla) {
  const uint32_t rows = mla.heads * (mla.plain_size + mla.rotated_size);
  const uint32_t rank = layer.settings.count_or(kQueryRank, kMostWidth, 0);
  if (rank == 0) {
    mla.query = layer.tensors.matrix(layer.weight({"attn_q", "self_attn.q_proj"}), rows, layer.width);
    return;
  }
  mla.query_down = layer.tensors.matrix(layer.weight({"attn_q_a", "self_attn.q_a_proj"}), rank, layer.width);
  mla.query_norm = layer.tensors.vector(layer.weight({"attn_q_a_norm", "self_attn.q_a_layernorm"}), rank);
  mla.query = layer.tensors.matrix(layer.weight({"attn_q_b", "self_attn.q_b_proj"}), rows, rank);
}

void read_expansions(const Layer& layer, Mla& mla) {
  const std::string joined = layer.weight({"attn_kv_b", "self_attn.kv_b_proj"});
  // In a checkpoint, only mlx-lm splits it.
  constexpr Name kAbsorb{"attn_k_b", "self_attn.embed_q"}, kValueUp{"attn_v_b", "self_attn.unembed_out"};
  if (layer.tensors.has(joined) || !(layer.settings.is_gguf() || layer.tensors.has(layer.weight(kAbsorb)))) {
    mla.key_value_up = layer.tensors.matrix(joined, mla.heads * (mla.plain_size + mla.value_size), mla.latent_size);
    // A converter may have written both forms.
    layer.tensors.skip(layer.path("attn_k_b.weight"));
    layer.tensors.skip(layer.path("attn_v_b.weight"));
    return;
  }
  const auto all_heads = [&](Name name, uint32_t rows, uint32_t columns) {
    return layer.tensors.matrix(layer.weight(name), rows, columns, mla.heads).slice(0, mla.heads * rows);
  };
  mla.key_absorb = all_heads(kAbsorb, mla.latent_size, mla.plain_size);
  mla.value_up = all_heads(kValueUp, mla.value_size, mla.latent_size);
}

uint32_t query_size(const Mla& mla) { return mla.plain_size + mla.rotated_size; }
uint32_t stored_size(const Mla& mla) { return mla.rotated_size + mla.latent_size; }

void project_queries(const Step& step, const Mla& mla, const Mla::Scratch& scratch) {
  if (!mla.query_down.present()) return step.device.multiply(step.input, {{mla.query, scratch.queries}});
  step.device.multiply(step.input, {{mla.query_down, scratch.compressed}});
  step.device.rms_norm(scratch.compressed, mla.query_norm, step.epsilon, scratch.compressed);
  step.device.multiply(scratch.compressed, {{mla.query, scratch.queries}});
}

HeadMatrices into_latent_space(const Mla& mla) {
  if (mla.key_absorb.present()) return {.matrix = mla.key_absorb, .rows = mla.latent_size, .every = mla.latent_size};
  return {
      .matrix = mla.key_value_up, .rows = mla.plain_size, .every = mla.plain_size + mla.value_size, .transposed = true};
}

HeadMatrices out_of_latent_space(const Mla& mla) {
  if (mla.value_up.present()) return {.matrix = mla.value_up, .rows = mla.value_size, .every = mla.value_size};
  return {.matrix = mla.key_value_up,
          .rows = mla.value_size,
          .every = mla.plain_size + mla.value_size,
          .first_row = mla.plain_size};
}

}  // namespace

void Mla::needs(Needs& needs) const {
  needs.add_divisible({query_down, query, latent});
  needs.add_matrices({key_absorb, value_up, key_value_up});
  needs.add_divisible({gate, output});
  needs.add_vectors({query_norm, latent_norm});
  needs.key_rows.push_back({.kind = RowKind::kLatents, .rotated = rotated_size, .plain = latent_size, .rope = rope});
  if (top_k > 0) needs.carried.push_back({kChosenRows, top_k + 1});
  if (!indexer) return;
  indexer->needs(needs);
  needs.chosen_rows = top_k;
}

Mla::Scratch Mla::carve(ScratchArena& arena) const {
  return {.latents = arena.take(stored_size(*this)),
          .compressed = arena.take(query_down.rows),
          .queries = arena.take(query.rows),
          .absorbed = arena.take(heads * stored_size(*this)),
          .attended = arena.take(output.columns),
          .gates = arena.take(gate.rows),
          .indexer = indexer ? indexer->carve(arena) : Indexer::Scratch{}};
}

void Mla::store(const Step& step, const Scratch& scratch) const {
  Device& device = step.device;
  const DeviceFloats row = scratch.latents.take_values(0, latent_size);
  const DeviceFloats key = scratch.latents.take_values(latent_size, rotated_size);
  device.multiply(step.input, {{latent, scratch.latents}});
  device.rms_norm(row, latent_norm, step.epsilon, row);
  device.rotate(key, step.rotations[rope]);
  device.store(step.context->key_rows[0], key, row);
  if (indexer) indexer->store(step, scratch.indexer, step.context->key_rows[1]);
}

Status Mla::run(const Step& step, const Scratch& scratch) const {
  Device& device = step.device;
  store(step, scratch);
  project_queries(step, *this, scratch);
  const DeviceIndices chosen = top_k > 0 ? step.carried<uint32_t>(kChosenRows) : DeviceIndices{};
  if (indexer) indexer->choose(step, scratch.indexer, step.context->key_rows[1], scratch.compressed, chosen);

  const DeviceFloats queries = scratch.queries.as_heads(query_size(*this));
  const DeviceFloats absorbed = scratch.absorbed.as_heads(stored_size(*this));
  const DeviceFloats rotated = absorbed.take_values(0, rotated_size);
  const DeviceFloats plain = absorbed.take_values(rotated_size, latent_size);
  device.copy(queries.take_values(plain_size, rotated_size), rotated);
  device.rotate(rotated, step.rotations[rope]);
  device.multiply_heads(queries.take_values(0, plain_size), into_latent_space(*this), plain);
  device.attend(std::span(step.context->key_rows).first(1), {},
                {.queries = absorbed,
                 .score_scale = score_scale,
                 .out = plain,
                 .chosen = chosen,
                 .chosen_run = indexer ? indexer->run : 1});
  device.multiply_heads(plain, out_of_latent_space(*this), scratch.attended.as_heads(value_size));
  if (gate.present()) {
    device.multiply(step.input, {{gate, scratch.gates}});
    device.gate_by_sigmoid(scratch.attended.as_heads(value_size), scratch.gates.as_heads(1));
  }
  device.multiply(scratch.attended, {{output, step.output}});
  return {};
}

uint32_t read_latent_rotated_size(Settings& settings, uint32_t /*width*/) {
  return settings.multiple(kRotatedSize, KeyRows::kWidthStep, KeyRows::kMostWidth / 2);
}

Mla read_mla(const Layer& layer, const MlaOptions& options) {
  Mla mla = read_geometry(layer, options.rotated);
  read_queries(layer, mla);
  mla.latent = layer.tensors.matrix(layer.weight({"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"}),
                                    mla.latent_size + mla.rotated_size, layer.width);
  mla.latent_norm = layer.tensors.vector(layer.weight({"attn_kv_a_norm", "self_attn.kv_a_layernorm"}), mla.latent_size);
  read_expansions(layer, mla);
  mla.output = layer.tensors.matrix(layer.weight(options.output), layer.width, mla.heads * mla.value_size);
  return mla;
}

void read_indexers(Settings& settings, Tensors& tensors, const std::vector<bool>& full, RopeStyle style,
                   ModelSpec& model) {
  const uint32_t top_k = settings.count({"attention.indexer.top_k", "index_topk"}, kMostTopK);
  if (!full.front()) settings.refuse("the first layer is to share an indexer, but has none below it");
  std::optional<std::string> missing;
  for (uint32_t index = 0; index < full.size(); ++index) {
    const Layer layer{settings, tensors, index, model.width};
    // Some GGUFs carry an indexer on the layers that share one, too.
    tensors.skip(layer.path(settings.pick(kIndexerPrefix)));
    if (full[index] && !missing) missing = missing_indexer_tensor(layer);
  }
  if (missing) {
    model.missing_indexer = {*missing, top_k};
    return;
  }
  const auto rope = static_cast<uint32_t>(model.ropes.size());
  model.ropes.push_back(model.ropes.front());
  model.ropes.back().style = style;
  uint32_t index = 0;
  for (Sublayer& sublayer : model.trunk) {
    const Mla* dense = sublayer.block.as<Mla>();
    if (dense == nullptr) continue;
    Mla mla = *dense;
    if (!mla.query_down.present())
      return settings.refuse("{} is 0, but the indexer needs it", settings.key(kQueryRank));
    mla.top_k = top_k;
    if (full[index])
      mla.indexer = read_indexer({settings, tensors, index, model.width}, mla.rotated_size, mla.query_down.rows, rope);
    sublayer.block = mla;
    ++index;
  }
}

}  // namespace plimsoll::modeling

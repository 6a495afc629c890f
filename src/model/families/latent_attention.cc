#include "model/families/latent_attention.h"

#include <cmath>

#include "kernels/latent_attention.h"
#include "model/families/attention.h"

namespace plimsoll::families {
namespace {

constexpr uint32_t kMostTopK = 1U << 16;

constexpr Name kQueryRank{"attention.q_lora_rank", "q_lora_rank"};
constexpr Name kIndexerPrefix{"indexer.", "self_attn.indexer."};
constexpr Name kIndexerQuery{"indexer.attn_q_b", "self_attn.indexer.wq_b"};
constexpr Name kIndexerKey{"indexer.attn_k", "self_attn.indexer.wk"};
constexpr Name kIndexerKeyNorm{"indexer.k_norm", "self_attn.indexer.k_norm"};
constexpr Name kIndexerHeadWeights{"indexer.proj", "self_attn.indexer.weights_proj"};

uint32_t read_multiple(Settings& settings, Name name, uint32_t step, uint32_t most) {
  const uint32_t size = settings.count(name, most);
  if (size % step == 0) return size;
  settings.refuse("{} is {}, but must be a multiple of {}", settings.key(name), size, step);
  return step;
}

// Newer GGUFs give the cache's sizes under the usual key, and the heads' under another.
uint32_t read_head_part(Settings& settings, std::string_view newer_key, Name name) {
  return settings.count(settings.has({newer_key, ""}) ? Name{newer_key, ""} : name, KeyRows::kMostWidth);
}

MlaSpec read_geometry(const Layer& layer) {
  Settings& settings = layer.settings;
  MlaSpec mla;
  mla.heads = settings.count(kHeads, kMostHeads);
  mla.rotated_size = read_latent_rotated_size(settings, layer.width);
  mla.latent_size = read_multiple(settings, {"attention.kv_lora_rank", "kv_lora_rank"}, KeyRows::kScaleValues,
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

void read_queries(const Layer& layer, MlaSpec& mla) {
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

void read_expansions(const Layer& layer, MlaSpec& mla) {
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

std::optional<std::string> missing_indexer_tensor(const Layer& layer) {
  for (const std::string& name : {layer.weight(kIndexerQuery), layer.weight(kIndexerKey), layer.weight(kIndexerKeyNorm),
                                  layer.bias(kIndexerKeyNorm), layer.weight(kIndexerHeadWeights)}) {
    if (!layer.tensors.has(name)) return name;
  }
  return std::nullopt;
}

IndexerSpec read_indexer(const Layer& layer, const MlaSpec& mla, RopeStyle style) {
  constexpr Name kHeadSize{"attention.indexer.key_length", "index_head_dim"};
  Settings& settings = layer.settings;
  IndexerSpec indexer{
      .heads = settings.count({"attention.indexer.head_count", "index_n_heads"}, IndexerQuery::kMostHeads),
      .head_size = read_multiple(settings, kHeadSize, KeyRows::kWidthStep, IndexerQuery::kMostHeadSize),
      .rope_style = style};
  if (indexer.head_size < mla.rotated_size) {
    settings.refuse("{} is {}, but {} values are rotated", settings.key(kHeadSize), indexer.head_size,
                    mla.rotated_size);
  }
  indexer.query = layer.tensors.matrix(layer.weight(kIndexerQuery), indexer.heads * indexer.head_size,
                                       settings.count(kQueryRank, kMostWidth));
  indexer.key = layer.tensors.matrix(layer.weight(kIndexerKey), indexer.head_size, layer.width);
  indexer.key_norm = layer.tensors.vector(layer.weight(kIndexerKeyNorm), indexer.head_size);
  indexer.key_norm_bias = layer.tensors.vector(layer.bias(kIndexerKeyNorm), indexer.head_size);
  indexer.head_weights = layer.tensors.matrix(layer.weight(kIndexerHeadWeights), indexer.heads, layer.width);
  if (!mla.query_down.present()) settings.refuse("{} is 0, but the indexer needs it", settings.key(kQueryRank));
  return indexer;
}

}  // namespace

uint32_t read_latent_rotated_size(Settings& settings, uint32_t /*width*/) {
  return read_multiple(settings, {"rope.dimension_count", "qk_rope_head_dim"}, KeyRows::kWidthStep,
                       KeyRows::kMostWidth / 2);
}

MlaSpec read_mla(const Layer& layer) {
  MlaSpec mla = read_geometry(layer);
  read_queries(layer, mla);
  mla.latent = layer.tensors.matrix(layer.weight({"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"}),
                                    mla.latent_size + mla.rotated_size, layer.width);
  mla.latent_norm = layer.tensors.vector(layer.weight({"attn_kv_a_norm", "self_attn.kv_a_layernorm"}), mla.latent_size);
  read_expansions(layer, mla);
  mla.output =
      layer.tensors.matrix(layer.weight({"attn_output", "self_attn.o_proj"}), layer.width, mla.heads * mla.value_size);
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
  for (uint32_t index = 0; index < full.size(); ++index) {
    auto& mla = std::get<MlaSpec>(model.layers[index].attention);
    mla.top_k = top_k;
    if (full[index]) mla.indexer = read_indexer({settings, tensors, index, model.width}, mla, style);
  }
}

}  // namespace plimsoll::families

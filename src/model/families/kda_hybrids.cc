// GLM-5.3-Flash and Ling 3.0, in which most layers are KDA and the others latent attention.
#include <cmath>

#include "base/portable_math.h"
#include "model/blocks/kda.h"
#include "model/blocks/mla.h"
#include "model/families/deepseek_experts.h"
#include "model/families/mixed_streams.h"

namespace plimsoll::modeling {
namespace {

// Where no list says, all layers are KDA but the last of every `period`.
bool is_recurrent(const Layer& layer, uint32_t period) {
  const std::vector<double> kv_heads = layer.settings.numbers({"attention.head_count_kv", ""});
  if (kv_heads.size() > 1 && layer.index < kv_heads.size()) return kv_heads[layer.index] == 0;
  return is_layer_marked(layer, "linear_attention",
                         {"full_attention", "indexed_attention", "deepseek_sparse_attention"},
                         (layer.index + 1) % period != 0);
}

Mla read_pooled_attention(const Layer& layer) {
  constexpr Name kRun{"attention.indexer.kpool", "index_kpool"};
  constexpr Name kTail{"attention.indexer.kpool_select_tail", "index_kpool_always_select_tail"};
  Settings& settings = layer.settings;
  if (!settings.flag_or(kTail, true)) {
    settings.refuse("{} asks to leave out the unfinished run, which is not supported", settings.key(kTail));
  }
  Mla mla = read_mla(layer, {.rotated = false});
  Indexer& indexer = mla.indexer.emplace(
      read_indexer(layer, 0, settings.count({"attention.q_lora_rank", "q_lora_rank"}, kMostWidth), 0));
  indexer.run = require_run(settings, kRun, settings.count(kRun, kPageRows));
  const auto path = [&](Name name) { return layer.path(settings.pick(name)); };
  indexer.pool_scores =
      layer.tensors.matrix(path({"indexer_compressor_gate.weight", "self_attn.indexer.index_kpool_compress_gate"}),
                           indexer.head_size, layer.width);
  indexer.position_bias =
      layer.tensors.floats(path({"indexer_compressor_ape.weight", "self_attn.indexer.index_kpool_compress_ape"}),
                           indexer.run, indexer.head_size);
  mla.top_k = settings.multiple({"attention.indexer.top_k", "index_topk"}, indexer.run, kMostTopK) / indexer.run;
  return mla;
}

void refuse_shared_indexer(const Layer& layer) {
  constexpr Name kTypes{"attention.indexer.types", "indexer_types"};
  Settings& settings = layer.settings;
  const std::vector<double> flags = settings.numbers({kTypes.gguf, ""});
  const StringList kinds = settings.strings({"", kTypes.checkpoint});
  if ((layer.index < flags.size() && flags[layer.index] == 0) ||
      (layer.index < kinds.size() && kinds[layer.index] != "full")) {
    settings.refuse("{} asks for layers that share an indexer, which is not supported in this family",
                    settings.key(kTypes));
  }
}

Block read_glm_attention(const Layer& layer) {
  if (is_recurrent(layer, 4)) return read_kda(layer, true);
  refuse_shared_indexer(layer);
  return read_pooled_attention(layer);
}

Block read_glm_feed_forward(const Layer& layer) {
  return read_deepseek_feed_forward(layer, RouterScore::kSigmoid, read_swiglu_limits(layer));
}

Sublayers read_glm_layer(const Layer& layer) {
  return mixed_streams_layer(layer, {read_glm_attention(layer), read_glm_feed_forward(layer)});
}

// It has one stream.
DraftSpec read_glm_draft(const Layer& after_trunk) {
  const Layer layer = with_last_settings(after_trunk);
  return draft_around(layer,
                      pre_norm_layer(layer, {read_mla(layer, {.rotated = false}), read_glm_feed_forward(layer)}));
}

void read_glm_streams(Settings& settings, Tensors& tensors, ModelSpec& model) {
  model.streams = read_mixed_stream_count(settings);
  model.readout = MixedStreams{.norm = read_final_norm(tensors, model.width)};
}

std::vector<Rope> no_rotation(Settings& /*settings*/, Tensors& /*tensors*/, uint32_t /*width*/) { return {Rope{}}; }

// Ling limits the gate after SiLU. That is to limit it before, at the value whose SiLU is the limit.
SwigluLimits limits_after_silu(float limit) {
  double low = 0, high = limit + 1.0;
  for (int round = 0; round < 64; ++round) {
    const double gate = (low + high) / 2;
    (gate / (1 + portable::exp(-gate)) < limit ? low : high) = gate;
  }
  return {static_cast<float>(high), limit};
}

Block read_ling_attention(const Layer& layer) {
  if (is_recurrent(layer, layer.settings.count_or({"", "layer_group_size"}, kMostLayers, 6)))
    return read_kda(layer, false);
  Mla mla = read_mla(layer, {.output = {"attn_output", "self_attn.dense"}});
  mla.gate = layer.tensors.matrix(layer.weight({"attn_gate", "self_attn.g_proj"}), mla.heads, layer.width);
  return mla;
}

Sublayers read_ling_layer(const Layer& layer) {
  const auto limits = [&](Name name) { return limits_after_silu(layer.settings.limit_of_layer(name, layer.index)); };
  const FeedForwardLimits both{limits({"swiglu_clamp_exp", "expert_swiglu_limit_list"}),
                               limits({"swiglu_clamp_shexp", "share_expert_swiglu_limit_list"})};
  return pre_norm_layer(layer,
                        {read_ling_attention(layer), read_deepseek_feed_forward(layer, RouterScore::kSigmoid, both)});
}

constexpr auto kGlmObeys =
    std::to_array<std::string_view>({"attention.indexer.kpool", "swiglu_clamp_exp", "swiglu_clamp_shexp"});
constexpr auto kGlmSettings = std::to_array<Spelling>({
    {"linear_num_heads", "linear_attn_config.num_heads"},
    {"linear_head_dim", "linear_attn_config.head_dim"},
    {"linear_conv_kernel_dim", "linear_attn_config.short_conv_kernel_size"},
    {"linear_lower_bound", "linear_attn_config.gate_lower_bound"},
});

constexpr auto kLingObeys = std::to_array<std::string_view>({"swiglu_clamp_exp", "swiglu_clamp_shexp"});
constexpr auto kLingSettings = std::to_array<Spelling>({
    {"linear_num_heads", "num_attention_heads"},
    {"linear_head_dim", "head_dim"},
    {"linear_conv_kernel_dim", "short_conv_kernel_size"},
    {"linear_lower_bound", "kda_lower_bound"},
    {"n_shared_experts", "num_shared_experts"},
    {"max_position_embeddings", "model_max_length"},
    {"norm_topk_prob", "moe_renormalize"},
    {"n_group", "num_expert_group"},
    {"num_experts_per_tok", "num_experts_per_token"},
});
constexpr auto kLingTensors = std::to_array<Spelling>({
    {"embed_tokens", "word_embeddings"},
    {"self_attn", "attention"},
    {"mlp.gate.e_score_correction_bias", "mlp.gate.expert_bias"},
});

}  // namespace

extern const Family kGlm5Next{
    .gguf_name = "glm5-next",
    .model_type = "glm5_next_text",
    .multimodal_type = "glm5_next",
    .has_mlx = false,
    .setting_spellings = kGlmSettings,
    .obeys = kGlmObeys,
    .read_layer = read_glm_layer,
    .read_ropes = no_rotation,
    .read_streams = read_glm_streams,
    .read_draft = read_glm_draft,
};

extern const Family kLing3{
    .gguf_name = "bailingmoe3",
    .model_type = "bailing_hybrid",
    .has_mlx = false,
    .rope = {.gguf_style = RopeStyle::kPairs,
             .default_base = 6e6,
             .latent = true,
             .read_size = read_latent_rotated_size},
    .setting_spellings = kLingSettings,
    .tensor_spellings = kLingTensors,
    .obeys = kLingObeys,
    .read_layer = read_ling_layer,
};

}  // namespace plimsoll::modeling

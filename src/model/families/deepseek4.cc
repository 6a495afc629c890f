// DeepSeek V4.
#include "model/blocks/compressed_attention.h"
#include "model/blocks/moe.h"
#include "model/families/deepseek_experts.h"
#include "model/families/mixed_streams.h"
#include "model/reader/heads.h"
#include "store/expert_cache.h"

namespace plimsoll::modeling {
namespace {

// Layers with only a window have a rotation of their own.
enum RopeIndex : uint8_t { kWindowRope, kWindowRopeBack, kLongRope, kLongRopeBack, kIndexedRunRope, kLongRunRope };

constexpr std::array<ExpertLayout, 1> kExpertLayout{
    {{"ffn.gate.weight", {"ffn.experts.#.w1.weight", "ffn.experts.#.w3.weight", "ffn.experts.#.w2.weight"}}}};
constexpr MlpNames kCheckpointShared{"ffn.shared_experts.w1.weight", "ffn.shared_experts.w3.weight",
                                     "ffn.shared_experts.w2.weight"};

uint32_t read_rotated_size(Settings& settings, uint32_t width) {
  const uint32_t head_size = read_head_size(settings, width);
  return settings.multiple({"rope.dimension_count", "qk_rope_head_dim"}, 8, head_size);
}

std::vector<Rope> read_ropes(Settings& settings, Tensors& tensors, uint32_t width) {
  const uint32_t size = read_rotated_size(settings, width);
  Rope window = read_unscaled_rope(settings, {"rope.freq_base", "rope_theta"}, size);
  if (settings.text_or({"", "rope_parameters.main.rope_type"}, "default") != "default") {
    settings.refuse("rope_parameters.main asks for scaling the rotation of the sliding layers, which is not supported");
  }
  Rope longer = read_rope(settings, tensors,
                          {.default_base = 160000,
                           .read_size = read_rotated_size,
                           .base = {"attention.compress_rope_freq_base", "compress_rope_theta"}},
                          size);
  settings.require_neutral({"", "rope_parameters.compress.attention_factor"}, 1, "scaling the rotated values");
  longer.magnitude = 1;
  window.style = longer.style = RopeStyle::kPairs;
  std::vector<Rope> ropes{window, window, longer, longer, longer, longer};
  for (const RopeIndex back : {kWindowRopeBack, kLongRopeBack}) {
    for (float& frequency : ropes[back].frequencies) frequency = -frequency;
  }
  ropes[kIndexedRunRope].run = kIndexedRun;
  ropes[kLongRunRope].run = kLongRun;
  return ropes;
}

uint32_t read_run(const Layer& layer) {
  constexpr Name kRuns{"attention.compress_ratios", "compress_ratios"}, kKinds{"", "layer_types"};
  Settings& settings = layer.settings;
  if (settings.has(kKinds)) {
    settings.require_neutral({"", "compress_rates.compressed_sparse_attention"}, kIndexedRun, "another length of run");
    settings.require_neutral({"", "compress_rates.heavily_compressed_attention"}, kLongRun, "another length of run");
    constexpr std::string_view kIndexed = "compressed_sparse_attention", kLong = "heavily_compressed_attention";
    if (is_layer_marked(layer, kIndexed, {kLong, "sliding_attention"}, false)) return kIndexedRun;
    return is_layer_marked(layer, kLong, {kIndexed, "sliding_attention"}, false) ? kLongRun : 0;
  }
  const std::vector<double> runs = settings.numbers(kRuns);
  const double run = layer.index < runs.size() ? runs[layer.index] : -1;
  if (run == 0 || run == kIndexedRun || run == kLongRun) return static_cast<uint32_t>(run);
  settings.refuse("{} must give layer {} one of 0, {} and {}", settings.key(kRuns), layer.index, kIndexedRun, kLongRun);
  return 0;
}

CompressedAttention read_attention(const Layer& layer, uint32_t run) {
  return read_compressed_attention(layer, {.run = run,
                                           .rotated_size = read_rotated_size(layer.settings, layer.width),
                                           .rope = run == 0 ? kWindowRope : kLongRope,
                                           .rope_back = run == 0 ? kWindowRopeBack : kLongRopeBack,
                                           .run_rope = run == kIndexedRun ? kIndexedRunRope : kLongRunRope});
}

bool routes_by_token(const Layer& layer) {
  const StringList kinds = layer.settings.strings({"", "mlp_layer_types"});
  if (layer.index < kinds.size()) return kinds[layer.index] == "hash_moe";
  return layer.index < layer.settings.count_or({"hash_layer_count", "num_hash_layers"}, kMostLayers, 0);
}

void read_router(const Layer& layer, Experts& experts) {
  constexpr Name kScore{"expert_gating_func", "scoring_func"};
  constexpr uint32_t kRootOfSoftplusCode = 4;
  Settings& settings = layer.settings;
  if (settings.is_gguf() ? settings.count(kScore, kMostExperts) != kRootOfSoftplusCode
                         : settings.text_or(kScore, "sqrtsoftplus") != "sqrtsoftplus") {
    settings.refuse("{} asks for a router other than sqrtsoftplus, which is not supported in this family",
                    settings.key(kScore));
  }
  experts.score = RouterScore::kRootOfSoftplus;
  experts.renormalize = settings.flag_or({"expert_weights_norm", ""}, true);
  experts.weight_scale = static_cast<float>(settings.positive({"expert_weights_scale", "routed_scaling_factor"}));
  const std::string bias = layer.path(settings.pick({"exp_probs_b.bias", "ffn.gate.bias"}));
  layer.tensors.skip(layer.path("exp_probs_b_vl."));  // for the tokens of images
  if (!routes_by_token(layer)) {
    experts.choice_bias = layer.tensors.vector(bias, experts.count());
    return;
  }
  layer.tensors.skip(bias);
  // A table may name an expert twice, and a wave has room for that only if it can hold all of a token's.
  settings.count({"expert_used_count", "num_experts_per_tok"}, ExpertCache::kWaveExperts);
  const uint32_t vocabulary = settings.is_gguf() ? layer.tensors.rows_of("token_embd.weight", kMostVocabulary)
                                                 : settings.count({"", "vocab_size"}, kMostVocabulary);
  experts.by_token = layer.tensors.indices(layer.path(settings.pick({"ffn_gate_tid2eid.weight", "ffn.gate.tid2eid"})),
                                           vocabulary, experts.used, experts.count());
}

Moe read_experts(const Layer& layer) {
  constexpr Name kWidth{"expert_feed_forward_length", "moe_intermediate_size"};
  Settings& settings = layer.settings;
  Moe moe = read_moe(layer, {.width = kWidth, .checkpoint_layouts = kExpertLayout, .plain_router = false});
  read_router(layer, moe.experts);
  settings.require_neutral({"expert_shared_count", "n_shared_experts"}, 1, "several shared experts");
  moe.shared =
      read_mlp(layer, settings.is_gguf() ? kGgufShared : kCheckpointShared, settings.count(kWidth, kMostWidth));
  const FeedForwardLimits limits = read_swiglu_limits(layer);
  moe.experts.limits = limits.routed;
  moe.shared->limits = limits.others;
  return moe;
}

Sublayers read_layer(const Layer& layer) {
  return mixed_streams_layer(layer, {read_attention(layer, read_run(layer)), read_experts(layer)});
}

MixedStreams read_readout(Settings& settings, Tensors& tensors, uint32_t width) {
  const auto path = [&](const std::string& part) {
    const std::string as_saved = "model.hc_head.hc_" + part;  // by transformers
    return settings.is_gguf() ? "output_hc_" + part + ".weight" : tensors.has(as_saved) ? as_saved : "hc_head_" + part;
  };
  return read_last_mixer(settings, tensors, {path("fn"), path("base"), path("scale")}, width);
}

void read_streams(Settings& settings, Tensors& tensors, ModelSpec& model) {
  model.streams = read_mixed_stream_count(settings);
  model.readout = read_readout(settings, tensors, model.width);
}

// It has only a window. A file of its own has its last mixer under the name of the trunk's.
DraftSpec read_draft(const Layer& after_trunk) {
  const Layer layer = with_last_settings(after_trunk);
  DraftSpec draft = draft_around(layer, mixed_streams_layer(layer, {read_attention(layer, 0), read_experts(layer)}));
  MixedStreams readout = read_readout(layer.settings, layer.tensors, layer.width);
  readout.norm = std::get<PlainResidual>(draft.readout).norm;
  draft.streams = read_mixed_stream_count(layer.settings);
  draft.readout = readout;
  return draft;
}

constexpr auto kSettings = std::to_array<Spelling>({{"rope_theta", "rope_parameters.main.rope_theta"}});
constexpr auto kTensors = std::to_array<Spelling>(
    {{"input_layernorm", "attn_norm"}, {"post_attention_layernorm", "ffn_norm"}, {"lm_head", "head"}});
constexpr auto kObeys = std::to_array<std::string_view>({"swiglu_clamp_exp", "swiglu_clamp_shexp"});

}  // namespace

extern const Family kDeepseekV4{
    .gguf_name = "deepseek4",
    .model_type = "deepseek_v4",
    .has_mlx = false,
    .rope = {.per_layer_type = true},  // some GGUFs state a rope.freq_base_swa, which llama.cpp does not use either
    .reads_windows = true,
    .setting_spellings = kSettings,
    .tensor_spellings = kTensors,
    .obeys = kObeys,
    .may_lack_drafts = true,
    .read_layer = read_layer,
    .read_ropes = read_ropes,
    .read_streams = read_streams,
    .read_draft = read_draft,
};

}  // namespace plimsoll::modeling

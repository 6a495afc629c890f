#include "model/families/deepseek_experts.h"

#include "model/blocks/moe.h"

namespace plimsoll::modeling {
namespace {

constexpr Name kExpertWidth{"expert_feed_forward_length", "moe_intermediate_size"};
constexpr MlpNames kCheckpointShared{"mlp.shared_experts.gate_proj.weight", "mlp.shared_experts.up_proj.weight",
                                     "mlp.shared_experts.down_proj.weight"};

bool is_dense(const Layer& layer) {
  layer.settings.require_neutral({"", "moe_layer_freq"}, 1, "experts in only some of the later layers");
  const StringList kinds = layer.settings.strings({"", "mlp_layer_types"});
  if (layer.index < kinds.size()) return kinds[layer.index] == "dense";
  return layer.index < layer.settings.count_or({"leading_dense_block_count", "first_k_dense_replace"}, kMostLayers, 0);
}

RouterScore read_score(Settings& settings, RouterScore usual) {
  constexpr Name kScore{"expert_gating_func", "scoring_func"};
  if (settings.is_gguf()) {
    const uint32_t code = settings.count_or(kScore, 2, 0);
    if (code == 0) return usual;
    return code == 1 ? RouterScore::kSoftmax : RouterScore::kSigmoid;
  }
  const std::string_view name = settings.text_or(kScore, usual == RouterScore::kSoftmax ? "softmax" : "sigmoid");
  if (name == "softmax") return RouterScore::kSoftmax;
  if (name != "sigmoid") {
    settings.refuse("{} is \"{}\", but only softmax and sigmoid are supported", settings.key(kScore), printable(name));
  }
  return RouterScore::kSigmoid;
}

void read_groups(Settings& settings, Experts& experts) {
  constexpr Name kGroups{"expert_group_count", "n_group"}, kUsed{"expert_group_used_count", "topk_group"};
  const bool grouped_by_default = settings.is_gguf() || experts.score == RouterScore::kSigmoid;
  if (settings.text_or({"", "topk_method"}, grouped_by_default ? "" : "greedy") == "greedy") return;
  const uint32_t groups = settings.count_or(kGroups, kMostExpertGroups, 0);
  if (groups <= 1) return;
  const uint32_t used = settings.count(kUsed, groups);
  const size_t size = experts.weights.size() / groups;
  if (size < 2 || size * groups != experts.weights.size() || size * used < experts.used) {
    settings.refuse("{} is {} and {} is {}, which cannot give {} of {} experts from equal groups of two or more",
                    settings.key(kGroups), groups, settings.key(kUsed), used, experts.used, experts.weights.size());
  }
  experts.groups = groups;
  experts.groups_used = used;
}

void read_router(const Layer& layer, RouterScore usual, Experts& experts) {
  constexpr Name kScale{"expert_weights_scale", "routed_scaling_factor"};
  Settings& settings = layer.settings;
  experts.score = read_score(settings, usual);
  const bool sigmoid = experts.score == RouterScore::kSigmoid;
  experts.renormalize = settings.flag_or({"expert_weights_norm", "norm_topk_prob"}, sigmoid && !settings.is_gguf());
  // In config.json each model type has another default.
  experts.weight_scale =
      static_cast<float>(settings.is_gguf() ? settings.positive_or(kScale, 1) : settings.positive(kScale));
  const std::string bias = layer.path(settings.pick({"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"}));
  if (sigmoid && (!settings.is_gguf() || layer.tensors.has(bias))) {
    experts.choice_bias = layer.tensors.vector(bias, experts.count());
  }
  read_groups(settings, experts);
}

}  // namespace

FeedForwardLimits read_swiglu_limits(const Layer& layer) {
  constexpr Name kRouted{"swiglu_clamp_exp", "swiglu_limit"}, kOthers{"swiglu_clamp_shexp", ""};
  const float routed = layer.settings.limit_of_layer(kRouted, layer.index);
  const float others = layer.settings.has(kOthers) ? layer.settings.limit_of_layer(kOthers, layer.index) : routed;
  return {{routed, routed}, {others, others}};
}

Block read_deepseek_feed_forward(const Layer& layer, RouterScore usual, const FeedForwardLimits& limits,
                                 uint32_t shared_width) {
  if (is_dense(layer)) {
    Mlp dense = read_dense(layer);
    dense.limits = limits.others;
    return dense;
  }
  Settings& settings = layer.settings;
  Moe moe = read_moe(layer, {.width = kExpertWidth, .plain_router = false});
  read_router(layer, usual, moe.experts);
  const uint32_t width = settings.count(kExpertWidth, kMostWidth);
  const uint32_t shared = settings.count_or({"expert_shared_count", "n_shared_experts"}, kMostWidth / width, 0);
  if (shared_width == 0) shared_width = shared * width;
  if (shared_width > 0)
    moe.shared = read_mlp(layer, settings.is_gguf() ? kGgufShared : kCheckpointShared, shared_width);
  if (moe.shared) moe.shared->limits = limits.others;
  moe.experts.limits = limits.routed;
  return moe;
}

}  // namespace plimsoll::modeling

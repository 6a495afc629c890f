// Qwen3.8-Flash-Next, and Qwen4's forms of it. Gated streams take the place of every layer norm.
#include <tuple>

#include "model/blocks/delta_net.h"
#include "model/blocks/ngram_embedding.h"
#include "model/blocks/sparse_gqa.h"
#include "model/families/family.h"
#include "model/families/qwen_hybrid.h"

namespace plimsoll::modeling {
namespace {

constexpr uint32_t kRunRope = 1;
constexpr std::string_view kStreams = "hc_count";
constexpr GqaOptions kAttention{.norm = QueryKeyNorm::kPerHead, .gated = true};

uint32_t read_rank(Settings& settings, uint32_t all) {
  return settings.count({"hyper_connection.low_rank", "hc_lowrank"}, all);
}

// `stem` starts the names of its tensors.
GatedStreams read_norm_and_up(Settings& settings, Tensors& tensors, const std::string& stem, uint32_t all) {
  const auto path = [&](Name name) { return stem + std::string(settings.pick(name)) + ".weight"; };
  return {.norm = tensors.norm(path({"norm", "hc_norm"}), all),
          .up = tensors.matrix(path({"up", "input_mix_weight_up"}), all, read_rank(settings, all))};
}

GatedStreams read_residual(const Layer& layer, Name stem) {
  const uint32_t streams = read_stream_count(layer.settings, kStreams), all = streams * layer.width;
  const std::string start(layer.settings.pick(stem));
  const std::string down = start + std::string(layer.settings.pick({"down", "input_mix_weight_down"}));
  const std::string inject = start + std::string(layer.settings.pick({"inject", "block_inject_weight"}));
  GatedStreams residual = read_norm_and_up(layer.settings, layer.tensors, layer.path(start), all);
  std::tie(residual.down, residual.inject) = layer.read_pair(
      {{down, down}, read_rank(layer.settings, all)}, {{inject, inject}, streams}, {start + "down_inject", ""}, all);
  return residual;
}

GatedStreams read_readout(Settings& settings, Tensors& tensors, const std::string& stem, uint32_t all) {
  GatedStreams last = read_norm_and_up(settings, tensors, stem, all);
  last.down = tensors.matrix(stem + std::string(settings.pick({"down", "input_mix_weight_down"})) + ".weight",
                             read_rank(settings, all), all);
  return last;
}

void read_streams(Settings& settings, Tensors& tensors, ModelSpec& model) {
  model.streams = read_stream_count(settings, kStreams);
  model.readout = read_readout(settings, tensors, tensors.in_trunk({"output_hc_", "hyper_connection_mixer."}),
                               model.streams * model.width);
}

Block read_attention(const Layer& layer) {
  if (is_qwen_recurrent(layer, {"full_attention", "indexed_attention"})) {
    return read_delta_net(layer, {.may_gate_by_sigmoid = true});
  }
  return read_sparse_gqa(layer, kAttention, read_qwen_rotated_size(layer.settings, layer.width), kRunRope);
}

template <bool kRouted>
Sublayers layer_with(const Layer& layer, const Block& attention) {
  const Block feed_forward = kRouted
                                 ? Block(read_qwen_experts(layer, layer.settings.flag_or({"", "norm_topk_prob"}, true)))
                                 : read_dense(layer);
  return {{read_residual(layer, {"hc_attn_", "attn_hyper_connection."}), attention},
          {read_residual(layer, {"hc_ffn_", "mlp_hyper_connection."}), feed_forward}};
}

template <bool kRouted>
Sublayers read_layer(const Layer& layer) {
  Sublayers sublayers = layer_with<kRouted>(layer, read_attention(layer));
  if (has_ngram_embedding(layer)) {
    sublayers.insert(sublayers.begin(),
                     {NoResidual{}, read_ngram_embedding(layer, read_stream_count(layer.settings, kStreams))});
  }
  return sublayers;
}

template <bool kRouted>
DraftSpec read_draft(const Layer& after_trunk) {
  const Layer layer = qwen_draft_layer(after_trunk);
  DraftSpec draft = read_qwen_draft_inputs(layer, read_stream_count(layer.settings, kStreams));
  draft.sublayers = layer_with<kRouted>(layer, read_gqa(layer, kAttention));
  draft.readout =
      read_readout(layer.settings, layer.tensors, qwen_draft_path(layer, {"hc_head_", "hyper_connection_mixer."}),
                   draft.streams * layer.width);
  return draft;
}

void add_run_rope(Settings& settings, Tensors& /*tensors*/, ModelSpec& model) {
  std::optional<uint32_t> run;
  for (const Sublayer& sublayer : model.trunk) {
    const auto* sparse = sublayer.block.as<SparseGqa>();
    if (sparse == nullptr) continue;
    if (run.value_or(sparse->run_tokens) != sparse->run_tokens) {
      settings.refuse("the layers pool runs of {} and of {} tokens, but must have one length", *run,
                      sparse->run_tokens);
    }
    run = sparse->run_tokens;
  }
  model.ropes.push_back(model.ropes.front());
  model.ropes[kRunRope].run = run.value_or(1);
}

template <bool kRouted>
constexpr Family family(std::string_view text_type, std::string_view multimodal_type, bool has_gguf) {
  return {.gguf_name = has_gguf ? "qwen4exp" : multimodal_type,
          .model_type = text_type,
          .multimodal_type = multimodal_type,
          .has_gguf = has_gguf,
          .has_mlx = false,
          .rope = {.read_size = read_qwen_rotated_size},
          .norms = StoredNorms::kLessOne,
          .read_layer = read_layer<kRouted>,
          .read_streams = read_streams,
          .read_rest = add_run_rope,
          .read_draft = read_draft<kRouted>};
}

}  // namespace

extern const Family kQwen4Exp = family<true>("qwen4_exp_text", "qwen4_exp", true);
extern const Family kQwen4Moe = family<true>("qwen4_moe_text", "qwen4_moe", false);
extern const Family kQwen4 = family<false>("qwen4_text", "qwen4", false);

}  // namespace plimsoll::modeling

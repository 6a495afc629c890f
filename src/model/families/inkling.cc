// Inkling 2 with a loop: the middle layers run several times, each visit with a context of its own.
#include <fmt/format.h>

#include "model/blocks/relative_attention.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

constexpr uint32_t kPeriod = 6;

// What a looped layer has gates for.
enum Input : uint8_t { kQuery, kKey, kValue, kFeedForward };

// The stream is saved before every `run` layers, and the loop is of whole runs.
struct Loop {
  uint32_t layers, run, start, end, passes;

  uint32_t messages() const { return (end - start) / run; }
  uint32_t saved_after(uint32_t layer) const { return layer / run + 1; }
};

// The makers keep these in an object, which counts before the keys that transformers adds.
uint32_t read_of_loop(Settings& settings, Name name, std::string_view flat, uint32_t most) {
  return settings.count(settings.is_gguf() || settings.has(name) ? name : Name{"", flat}, most);
}

Loop read_loop(Settings& settings) {
  constexpr uint32_t kMostPasses = 16;
  const uint32_t layers = settings.count(kLayers, kMostLayers);
  const Loop loop{
      .layers = layers,
      .run = settings.count({"attn_res.block_size", "n_layers_per_attn_res_block"}, kMostLayers),
      .start = read_of_loop(settings, {"loop.start", "loop_config.core_start"}, "loop_layer_index_start", layers),
      .end = read_of_loop(settings, {"loop.end", "loop_config.core_end"}, "loop_layer_index_end", layers),
      .passes = read_of_loop(settings, {"loop.count", "loop_config.num_passes"}, "loop_num_passes", kMostPasses)};
  if (loop.start >= loop.end || loop.start % loop.run != 0 || loop.end % loop.run != 0 ||
      loop.saved_after(layers - 1) >= kMostSavedStreams) {
    settings.refuse("the loop is from layer {} to {}, but must be of whole runs of {}, of which there may be up to {}",
                    loop.start, loop.end, loop.run, kMostSavedStreams - 1);
    return {layers, layers, 0, 0, 1};
  }
  return loop;
}

bool slides(const Layer& layer) {
  if (layer.settings.is_gguf()) return is_sliding(layer, kPeriod);
  constexpr Name kListed{"", "local_layer_ids"};
  const bool listed = layer.settings.has(kListed) ? std::ranges::count(layer.settings.numbers(kListed), layer.index) > 0
                                                  : (layer.index + 1) % kPeriod != 0;
  return is_layer_marked(layer, "hybrid_sliding", {"hybrid"}, listed);
}

RelativeAttention read_attention(const Layer& layer) {
  Settings& settings = layer.settings;
  const bool sliding = slides(layer);
  const auto of_kind = [&](Name full, Name own) { return sliding && settings.has(own) ? own : full; };
  const KvShape shape{
      settings.count_of_layer(of_kind(kKvHeads, {"", "swa_num_key_value_heads"}), layer.index, kMostHeads),
      read_head_size(settings,
                     of_kind({"attention.key_length", "head_dim"}, {"attention.key_length_swa", "swa_head_dim"})),
      settings.count_of_layer(of_kind(kHeads, {"", "swa_num_attention_heads"}), layer.index, kMostHeads)};
  return read_relative_attention(
      layer, shape, sliding ? settings.count({"attention.sliding_window", "sliding_window_size"}, kMostContext) : 0);
}

constexpr auto kExpertLayouts =
    std::to_array<ExpertLayout>({{"mlp.gate.weight", {"mlp.experts.w13_weight", "", "mlp.experts.w2_weight"}}});

ConvolvedMoe read_feed_forward(const Layer& layer) {
  Settings& settings = layer.settings;
  constexpr Name kWidth{"expert_feed_forward_length", "moe_intermediate_size"};
  Moe moe = read_moe(
      layer, {.width = kWidth, .renormalize = true, .checkpoint_layouts = kExpertLayouts, .plain_router = false});
  Experts& experts = moe.experts;
  experts.score = RouterScore::kSigmoid;
  experts.weight_scale = static_cast<float>(settings.positive({"expert_weights_scale", "route_scale"}));
  experts.soft_caps = {static_cast<float>(settings.positive({"activation.situ_beta", "mlp_gate_softcap"})),
                       static_cast<float>(settings.positive({"activation.situ_linear_beta", "mlp_up_softcap"}))};
  experts.interleaved = !settings.is_gguf();
  if (experts.interleaved) settings.multiple(kWidth, 2, kMostWidth);
  const std::string bias = layer.path(settings.pick({"exp_probs_b.bias", "mlp.gate.bias"}));
  if (layer.tensors.has(bias)) experts.choice_bias = layer.tensors.vector(bias, experts.count());
  return {std::move(moe), read_short_convolution(layer, {"ffn_post_conv", "mlp_sconv"}, layer.width)};
}

// A checkpoint lists the queries outside the layers, two to a layer for the messages.
MessageGate read_gate(const Layer& layer, const Loop& loop, Input input) {
  constexpr auto kNames = std::to_array<Name>({{"q", "attn"}, {"k", "k"}, {"v", "v"}, {"ffn", "mlp"}});
  Settings& settings = layer.settings;
  const uint32_t rank =
      read_of_loop(settings, {"loop.gate_rank", "loop_config.gate_rank"}, "loop_gate_rank", kMostWidth);
  const auto matrix = [&](std::string_view part, uint32_t rows, uint32_t columns) {
    const std::string name = settings.is_gguf()
                                 ? fmt::format("loop_{}_ctrl_{}.weight", kNames[input].gguf, part)
                                 : fmt::format("controllers.{}.{}_weight", kNames[input].checkpoint, part);
    return layer.tensors.matrix(layer.path(name), rows, columns);
  };
  const auto query = [&] {
    if (settings.is_gguf())
      return layer.tensors.floats(layer.path("loop_msg_query.weight"), 4, layer.width).slice(input, 1);
    const std::string name =
        layer.tensors.in_trunk({"", input == kKey || input == kValue ? "middle_cycle_cross_pass_kv_queries"
                                                                     : "middle_cycle_cross_pass_queries"});
    return layer.tensors.floats(name, 2 * (loop.end - loop.start), layer.width)
        .slice(2 * (layer.index - loop.start) + (input >= kValue ? 1 : 0), 1);
  };
  return {query(), matrix("down", rank, 2 * layer.width), matrix("gain", layer.width, rank),
          matrix("forget", layer.width, rank)};
}

// A sliding layer has one query and one norm for all three.
DepthInput read_attention_input(const Layer& layer, Input input, bool sliding) {
  constexpr auto kNorms = std::to_array<Name>(
      {{"attn_q_inp_norm", "q_input_norm"}, {"attn_k_inp_norm", "k_input_norm"}, {"attn_v_inp_norm", "v_input_norm"}});
  DepthInput read{
      .norm = layer.tensors.norm(layer.weight(sliding ? Name{"attn_norm", "attn_norm"} : kNorms[input]), layer.width),
      .carried = input == kQuery ? "" : RelativeAttention::kOwnInputs[input - kKey]};
  if (layer.index == 0) return read;
  const std::string name = layer.settings.is_gguf()
                               ? layer.path("attn_res_query.weight")
                               : layer.tensors.in_trunk({"", fmt::format("attn_res.attn_queries.{}", layer.index - 1)});
  read.query = layer.tensors.floats(name, sliding ? 1 : 3, layer.width).slice(sliding ? 0 : input, 1);
  return read;
}

DepthInput read_feed_forward_input(const Layer& layer) {
  const std::string name = layer.settings.is_gguf()
                               ? layer.path("ffn_res_query.weight")
                               : layer.tensors.in_trunk({"", fmt::format("attn_res.mlp_queries.{}", layer.index)});
  return {.query = layer.tensors.vector(name, layer.width),
          .norm = layer.tensors.norm(layer.weight({"ffn_norm", "mlp_norm"}), layer.width)};
}

Sublayers read_visit(const Layer& layer, const Loop& loop, uint32_t pass, const Block& feed_forward) {
  RelativeAttention attention = read_attention(layer);
  attention.has_own_inputs = attention.window == 0 || pass > 0;
  const bool saves = layer.index % loop.run == 0;
  DepthResidual first{.saved = loop.saved_after(layer.index) - (saves ? 1 : 0),
                      .messages = loop.messages(),
                      .saves = saves,
                      .repeats = pass > 0 && layer.index == loop.start};
  DepthResidual second{.saved = loop.saved_after(layer.index),
                       .messages = loop.messages(),
                       .ends_pass = layer.index + 1 == loop.end && pass + 1 < loop.passes};
  const bool is_looped = layer.index >= loop.start && layer.index < loop.end;
  for (const Input input : {kQuery, kKey, kValue, kFeedForward}) {
    // A loop of one pass still has its gates.
    const std::optional gate = is_looped ? std::optional(read_gate(layer, loop, input)) : std::nullopt;
    if (!attention.has_own_inputs && (input == kKey || input == kValue)) continue;
    DepthInput read = input == kFeedForward ? read_feed_forward_input(layer)
                                            : read_attention_input(layer, input, attention.window > 0);
    if (pass > 0) read.gate = gate;
    (input == kFeedForward ? second : first).inputs.push_back(read);
  }
  return {{std::move(first), attention}, {std::move(second), feed_forward}};
}

Sublayers read_layer(const Layer& layer) {
  return read_visit(layer, read_loop(layer.settings), 0, read_feed_forward(layer));
}

void refuse_variants(Settings& settings) {
  for (const auto& [key, usual] : {std::pair{"q_bias", false},
                                   {"o_bias", false},
                                   {"use_value_norm_no_gamma", true},
                                   {"attn_res_normalize_values", true}}) {
    if (settings.flag_or({"", key}, usual) != usual)
      settings.refuse("{} is {}, which is not supported", settings.key({"", key}), !usual);
  }
  settings.require_neutral({"expert_shared_count", "n_shared_experts"}, 0, "shared experts");
  if (constexpr Name kScore{"", "scoring_func"}; settings.text_or(kScore, "sigmoid") != "sigmoid") {
    settings.refuse("{} asks for a router other than sigmoid, which is not supported", settings.key(kScore));
  }
}

void read_streams(Settings& settings, Tensors& tensors, ModelSpec& model) {
  refuse_variants(settings);
  const Loop loop = read_loop(settings);
  const uint32_t saved = loop.saved_after(loop.layers - 1);
  model.streams = 2 + saved + loop.messages();
  model.embedding_norm = tensors.norm(tensors.in_trunk({"token_embd_norm.weight", "embed_norm.weight"}), model.width);
  model.logit_cap = static_cast<float>(settings.positive_or(kLogitCap, 0));
  const DepthInput input{
      .query = tensors.vector(tensors.in_trunk({"output_res_query.weight", "attn_res.output_query"}), model.width),
      .norm = read_final_norm(tensors, model.width)};
  model.readout = DepthResidual{.inputs = {input}, .saved = saved};
}

void read_rest(Settings& settings, Tensors& tensors, ModelSpec& model) {
  model.vocabulary =
      settings.count_or({"vocab_size_unpadded", "unpadded_vocab_size"}, model.vocabulary, model.vocabulary);
  model.embedding = model.embedding.slice(0, model.vocabulary);
  if (model.head.present()) model.head = model.head.slice(0, model.vocabulary);

  const Loop loop = read_loop(settings);
  if (model.trunk.size() != size_t{2} * loop.layers ||
      loop.layers + (loop.passes - 1) * (loop.end - loop.start) > kMostLayers) {
    return settings.refuse("with its loop the model may visit up to {} layers, and none is for drafts", kMostLayers);
  }
  Sublayers later;
  for (uint32_t pass = 1; pass < loop.passes; ++pass) {
    for (uint32_t index = loop.start; index < loop.end; ++index) {
      const Block& experts = model.trunk[size_t{2} * index + 1].block;
      std::ranges::move(read_visit({settings, tensors, index, model.width}, loop, pass, experts),
                        std::back_inserter(later));
    }
  }
  model.trunk.insert(model.trunk.begin() + ptrdiff_t{2} * loop.end, later.begin(), later.end());
}

std::vector<Rope> read_ropes(Settings& /*settings*/, Tensors& /*tensors*/, uint32_t /*width*/) { return {}; }

constexpr auto kSettings = std::to_array<Spelling>({{"max_position_embeddings", "model_max_length"},
                                                    {"conv_kernel_size", "sconv_kernel_size"},
                                                    {"moe_intermediate_size", "intermediate_size"}});
constexpr auto kTensors = std::to_array<Spelling>({{"embed_tokens.", "embed."}, {"lm_head.", "model.llm.unembed."}});
constexpr auto kObeyed =
    std::to_array<std::string_view>({"attention.qk_clip", "attention.log_scale_alpha", "loop.count"});

}  // namespace

extern const Family kInkling2Loop{
    .gguf_name = "inkling2_loop",
    .model_type = "inkling2_loop_text",
    .multimodal_type = "inkling2_loop",
    .has_mlx = false,
    .reads_windows = true,
    .setting_spellings = kSettings,
    .tensor_spellings = kTensors,
    .obeys = kObeyed,
    .read_layer = read_layer,
    .read_ropes = read_ropes,
    .read_streams = read_streams,
    .read_rest = read_rest,
};

}  // namespace plimsoll::modeling

#include "model/blocks/gelu_mlp.h"
#include "model/blocks/gqa.h"
#include "model/blocks/positions.h"
#include "model/families/family.h"

namespace plimsoll::modeling {
namespace {

constexpr auto kTensors = std::to_array<Spelling>({{"embed_tokens.", "embeddings.word_embeddings."},
                                                   {"layers.", "encoder.layer."},
                                                   {"self_attn.q_proj", "attention.self.query"},
                                                   {"self_attn.k_proj", "attention.self.key"},
                                                   {"self_attn.v_proj", "attention.self.value"},
                                                   {"self_attn.o_proj", "attention.output.dense"}});

// The first checkpoints call a norm's parts gamma and beta.
PostNormResidual read_norm(const Layer& layer, const std::string& stem) {
  const bool is_old = layer.tensors.has(stem + ".gamma");
  return {layer.tensors.vector(stem + (is_old ? ".gamma" : ".weight"), layer.width),
          layer.tensors.vector(stem + (is_old ? ".beta" : ".bias"), layer.width)};
}

Sublayer read_positions(const Layer& layer) {
  Settings& settings = layer.settings;
  Tensors& tensors = layer.tensors;
  if (settings.text_or({"", "position_embedding_type"}, "absolute") != "absolute")
    settings.refuse("position_embedding_type must be absolute; relative positions are not supported");
  if (settings.flag_or({"", "is_decoder"}, false))
    settings.refuse("is_decoder is true, but only encoders are supported");
  const std::string places = tensors.in_trunk({"position_embd.weight", "embeddings.position_embeddings.weight"});
  const std::string types = tensors.in_trunk({"token_types.weight", "embeddings.token_type_embeddings.weight"});
  const uint32_t context = settings.count({"context_length", "max_position_embeddings"}, kMostWidth);
  return {read_norm(layer, tensors.in_trunk({"token_embd_norm", "embeddings.LayerNorm"})),
          Positions{tensors.floats(places, context, layer.width),
                    tensors.floats(types, tensors.rows_of(types, kMostHeads), layer.width).slice(0, 1)}};
}

Sublayers read_layer(const Layer& layer) {
  const auto norm = [&](Name name) { return read_norm(layer, layer.path(layer.settings.pick(name))); };
  Sublayers sublayers;
  if (layer.index == 0) sublayers.push_back(read_positions(layer));
  Gqa attention = read_gqa(layer, {.bias = AttentionBias::kUnlessConfiguredOff});
  attention.bidirectional = true;
  sublayers.push_back({norm({"attn_output_norm", "attention.output.LayerNorm"}), attention});
  sublayers.push_back({norm({"layer_output_norm", "output.LayerNorm"}),
                       read_gelu_mlp(layer, {"ffn_up", "intermediate.dense"}, {"ffn_down", "output.dense"})});
  return sublayers;
}

}  // namespace

extern const Family kBert{
    .gguf_name = "bert",
    .model_type = "bert",
    .has_mlx = false,
    .bidirectional = true,
    .epsilon = {"attention.layer_norm_epsilon", "layer_norm_eps"},
    .tensor_spellings = kTensors,
    .read_layer = read_layer,
    .read_ropes = [](Settings&, Tensors&, uint32_t) { return std::vector{Rope()}; },
    .read_streams = [](Settings&, Tensors&, ModelSpec& model) { model.readout = PostNormResidual(); }};

}  // namespace plimsoll::modeling

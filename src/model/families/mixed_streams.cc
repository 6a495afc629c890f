#include "model/families/mixed_streams.h"

namespace plimsoll::modeling {
namespace {

constexpr uint32_t kMostRounds = 1000;

MixedStreams read_mixer(Settings& settings, Tensors& tensors, const MixerNames& names, uint32_t width, bool writes) {
  const uint32_t streams = read_mixed_stream_count(settings), count = streams * (writes ? 2 + streams : 1);
  return {
      .weights = tensors.matrix(names.weights, count, streams * width),
      .weighing = {.scales = tensors.vector(names.scales, writes ? 3 : 1),
                   .bias = tensors.vector(names.bias, count),
                   .rounds = settings.count({"hyper_connection.sinkhorn_iterations", "hc_sinkhorn_iters"}, kMostRounds),
                   .epsilon = static_cast<float>(settings.positive({"hyper_connection.epsilon", "hc_eps"}))}};
}

}  // namespace

uint32_t read_mixed_stream_count(Settings& settings) {
  if (constexpr Name kSinglePass{"hyper_connection.single_pass", ""}; settings.flag_or(kSinglePass, false)) {
    settings.refuse("{} asks for weights from the block before, which is not supported", settings.key(kSinglePass));
  }
  return read_stream_count(settings, "hc_mult");
}

MixedStreams read_last_mixer(Settings& settings, Tensors& tensors, const MixerNames& names, uint32_t width) {
  MixedStreams last = read_mixer(settings, tensors, names, width, false);
  last.norm = read_final_norm(tensors, width);
  return last;
}

Sublayers mixed_streams_layer(const Layer& layer, const std::array<Block, 2>& blocks) {
  const auto residual = [&](const std::string& stem, Name norm) {
    const auto path = [&](const char* part) {
      return layer.path(stem + part + (layer.settings.is_gguf() ? ".weight" : ""));
    };
    MixedStreams mixer =
        read_mixer(layer.settings, layer.tensors, {path("fn"), path("base"), path("scale")}, layer.width, true);
    mixer.norm = layer.tensors.norm(layer.weight(norm), layer.width);
    return mixer;
  };
  return {{residual("hc_attn_", kAttentionNorm), blocks[0]}, {residual("hc_ffn_", kFeedForwardNorm), blocks[1]}};
}

}  // namespace plimsoll::modeling

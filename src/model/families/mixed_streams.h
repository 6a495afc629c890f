// Reading the streams of GLM-5.3-Flash and DeepSeek V4.
#pragma once

#include "model/families/family.h"

namespace plimsoll::modeling {

uint32_t read_mixed_stream_count(Settings& settings);

// The names of the three tensors that give the streams' weights.
struct MixerNames {
  std::string weights, bias, scales;
};

// For the end of the streams, which is only read.
MixedStreams read_last_mixer(Settings& settings, Tensors& tensors, const MixerNames& names, uint32_t width);

// Attention and then a feed-forward block.
Sublayers mixed_streams_layer(const Layer& layer, const std::array<Block, 2>& blocks);

}  // namespace plimsoll::modeling

#pragma once

#include <string_view>
#include <vector>

#include "model/needs.h"
#include "model/reader/layer.h"
#include "model/step.h"

namespace plimsoll::modeling {

// A dense feed-forward block.
struct Mlp {
  StoredMlp weights;
  Activation activation = Activation::kSilu;
  SwigluLimits limits;

  struct Scratch {
    DeviceFloats gates, ups;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
};

inline constexpr Name kFeedForwardWidth{"feed_forward_length", "intermediate_size"};

// The names of a feed-forward block's tensors within a layer. Without an `up`, the gate's rows are followed by up's.
struct MlpNames {
  std::string_view gate, up, down;
};

// Refuses settings that name another.
void require_activation(Settings& settings, Activation activation);

// `count` of them, which lie one after another in each tensor.
std::vector<StoredMlp> read_stack(const Layer& layer, const MlpNames& names, uint32_t inner_width, uint32_t count);

Mlp read_mlp(const Layer& layer, const MlpNames& names, uint32_t inner_width,
             Activation activation = Activation::kSilu);

// Under the usual names.
Mlp read_dense(const Layer& layer, Activation activation = Activation::kSilu);

}  // namespace plimsoll::modeling

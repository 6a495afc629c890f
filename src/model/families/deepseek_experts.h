#pragma once

#include "model/families/family.h"

namespace plimsoll::modeling {

struct FeedForwardLimits {
  SwigluLimits routed, others;
};

// The one limit of GLM-5.3-Flash and DeepSeek V4, which a GGUF gives for each layer and kind.
FeedForwardLimits read_swiglu_limits(const Layer& layer);

// The feed-forward block of DeepSeek and GLM: dense in the first layers, and then routed experts beside shared ones.
// `usual` is the router's score for a file that names none. Without a `shared_width`, the file counts the shared
// experts.
Block read_deepseek_feed_forward(const Layer& layer, RouterScore usual, const FeedForwardLimits& limits = {},
                                 uint32_t shared_width = 0);

}  // namespace plimsoll::modeling

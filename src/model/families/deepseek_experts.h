#pragma once

#include "model/families/family.h"

namespace plimsoll::modeling {

// The feed-forward block of DeepSeek and GLM: dense in the first layers, and then routed experts beside shared ones.
// `usual` is the router's score for a file that names none.
Block read_deepseek_feed_forward(const Layer& layer, RouterScore usual);

}  // namespace plimsoll::modeling

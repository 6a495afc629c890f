#pragma once

#include "model/families/family.h"

namespace plimsoll::families {

// The feed-forward block of DeepSeek and GLM: dense in the first layers, and then routed experts beside shared ones.
// `usual` is the router's score for a file that names none.
std::variant<DenseSpec, MoeSpec> read_deepseek_feed_forward(const Layer& layer, RouterScore usual);

}  // namespace plimsoll::families

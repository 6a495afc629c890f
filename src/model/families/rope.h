#pragma once

#include <cstdint>

#include "model/families/settings.h"
#include "model/families/tensors.h"
#include "model/spec.h"

namespace plimsoll::families {

struct RopeOptions {
  RopeStyle gguf_style = RopeStyle::kHalves;  // kPairs where the converter permutes the rows of Q and K
  double default_base = 10000;                // transformers' value for a config.json without rope_theta
};

// The rotation of heads that are `head_size` wide, with linear, llama3 or YaRN scaling.
RopeSpec read_rope(Settings& settings, Tensors& tensors, const RopeOptions& options, uint32_t head_size);

// The longest context that the positions were trained or stretched for.
uint32_t read_rope_context(Settings& settings);

}  // namespace plimsoll::families

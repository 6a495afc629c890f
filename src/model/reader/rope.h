#pragma once

#include <cstdint>
#include <optional>

#include "compute/rope.h"
#include "model/reader/settings.h"
#include "model/reader/tensors.h"

namespace plimsoll::modeling {

inline constexpr std::string_view kRopeDivisors = "rope_freqs.weight";

struct RopeOptions {
  RopeStyle gguf_style = RopeStyle::kHalves;  // kPairs where the converter permutes the rows of Q and K
  double default_base = 10000;                // transformers' value for a config.json without rope_theta
  bool latent = false;          // DeepSeek's ways: pairs in a checkpoint too, and a YaRN that scales the scores
  bool gguf_truncates = true;   // whether YaRN's ramp ends on whole pairs, where a GGUF does not say
  bool per_layer_type = false;  // whether sliding layers have a RoPE of their own
  uint32_t (*read_size)(Settings&, uint32_t width) = nullptr;  // for a family that rotates only part of a head
  bool has_long_rope = false;                                  // whether the family calls read_long_rope()
  Name base = {"rope.freq_base", "rope_theta"};
};

// The rotation of `head_size` values of each head, with linear, llama3, YaRN or proportional scaling. With one for each
// type of layer, the full layers'.
Rope read_rope(Settings& settings, Tensors& tensors, const RopeOptions& options, uint32_t head_size);

Rope read_unscaled_rope(Settings& settings, Name name, uint32_t head_size);  // `name` gives its base

// The sliding layers', which is never scaled.
Rope read_sliding_rope(Settings& settings, uint32_t head_size);

// If the model has LongRoPE: scales `rope` for short contexts, and returns the rotation for long ones.
std::optional<LongRope> read_long_rope(Settings& settings, Tensors& tensors, Rope& rope);

// Whether an attn_factor counts towards YaRN's magnitude, as it does from arithmetic version 1.
bool has_yarn_attn_factor(Settings& settings);

// What DeepSeek's kind of YaRN multiplies attention's scores by; 1 without it.
double read_yarn_score_factor(Settings& settings);

// The longest context that the positions were trained or stretched for.
uint32_t read_rope_context(Settings& settings);

}  // namespace plimsoll::modeling

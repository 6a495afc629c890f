// A sublayer's routed experts: how they are chosen, and what each computes.
#pragma once

#include <optional>
#include <vector>

#include "formats/stored_matrix.h"

namespace plimsoll {

inline constexpr uint32_t kMostExperts = 1U << 12;
inline constexpr uint32_t kMostExpertGroups = 64;

enum class RouterScore : uint8_t { kSoftmax, kSigmoid, kRootOfSoftplus };

// What a feed-forward block applies to its gate.
enum class Activation : uint8_t { kSilu, kTanhGelu };

// Before SiLU, the gate is held below one limit and up within the other. 0 means that there are none.
struct SwigluLimits {
  float gate = 0, up = 0;
};

// Experts with biases, which compute g * sigmoid(sharpness * g) * (u + 1) from a clamped gate g and up u.
struct ClampedExperts {
  float limit = 0;
  float sharpness = 0;
  StoredMatrix gate_bias, up_bias, down_bias;  // a row for each expert; if interleaved, gate_bias serves both
};

// A router's logits become scores, and the best `used` experts are weighted by theirs.
struct Experts {
  std::vector<StoredMlp> weights;  // all of one shape, and of one type per projection
  uint32_t used = 0;
  bool renormalize = false;
  RouterScore score = RouterScore::kSoftmax;
  StoredMatrix choice_bias;  // optional: added to the scores for choosing, but never part of a weight
  // Experts come only from the best `groups_used` of `groups` equal runs. A group is as good as its best expert under
  // softmax, and as its best two together under sigmoid.
  uint32_t groups = 1;
  uint32_t groups_used = 1;
  float weight_scale = 1;
  StoredMatrix scales;    // optional: each expert's own factor on its weight
  bool may_skip = false;  // whether one more logit stands for no expert at all
  Activation activation = Activation::kSilu;
  SwigluLimits limits;
  std::optional<ClampedExperts> clamped;
  std::optional<SwigluLimits> soft_caps;  // c * tanh(gate / c) * sigmoid(gate) * d * tanh(up / d)
  // With either of those: `gate` and `up` are the two halves of one matrix whose rows are gate's and up's by turns.
  bool interleaved = false;
  std::vector<uint16_t> by_token;  // optional: `used` experts for each token id, which take the place of the best

  uint32_t count() const { return static_cast<uint32_t>(weights.size()); }
  uint32_t choices() const { return count() + (may_skip ? 1 : 0); }
};

}  // namespace plimsoll

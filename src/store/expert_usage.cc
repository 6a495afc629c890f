#include "store/expert_usage.h"

#include <cmath>

namespace plimsoll {
namespace {

constexpr float kRecentHalfLifeTokens = 1, kLastingHalfLifeTokens = 32;
constexpr float kLastingShare = 0.1F;
constexpr float kDistanceDiscount = 0.5F;  // for the layer that has just run, which is needed last
constexpr float kNegligible = 1e-15F;      // rounding to zero keeps clear of slow subnormal numbers

float or_zero(float value) { return value < kNegligible ? 0 : value; }
float decay(uint32_t tokens, float half_life) { return or_zero(std::exp2(-static_cast<float>(tokens) / half_life)); }

}  // namespace

ExpertUsage::ExpertUsage(std::span<const uint32_t> experts_by_layer)
    : layer_starts_{0}, nearness_(experts_by_layer.size(), 1) {
  for (const uint32_t experts : experts_by_layer) layer_starts_.push_back(layer_starts_.back() + experts);
  history_.reserve(layer_starts_.back());
  for (uint32_t layer = 0; layer < experts_by_layer.size(); ++layer)
    history_.resize(layer_starts_[layer + 1], {.layer = layer});
}

float ExpertUsage::weight_after(uint32_t tokens) { return decay(tokens, kLastingHalfLifeTokens); }

void ExpertUsage::begin_layer(uint32_t layer, uint32_t tokens) {
  const float recent = decay(tokens, kRecentHalfLifeTokens), lasting = weight_after(tokens);
  for (size_t expert = layer_starts_[layer]; expert < layer_starts_[layer + 1]; ++expert) {
    history_[expert].recent = or_zero(history_[expert].recent * recent);
    history_[expert].lasting = or_zero(history_[expert].lasting * lasting);
  }
  step_weight_ = (1 - lasting) / (1 - weight_after(1));
  const size_t layers = nearness_.size();
  for (size_t ahead = 1; ahead <= layers; ++ahead) {
    nearness_[(layer + ahead) % layers] =
        1 / (1 + kDistanceDiscount * static_cast<float>(ahead) / static_cast<float>(layers));
  }
}

void ExpertUsage::add(size_t expert, float weight) {
  history_[expert].recent += weight / step_weight_;
  history_[expert].lasting += kLastingShare * weight;
  history_[expert].lifetime += weight;
}

}  // namespace plimsoll

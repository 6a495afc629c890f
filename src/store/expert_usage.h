#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace plimsoll {

// The eviction policy. An expert is worth keeping if the last token or two used it, if it is used often, and if its
// layer comes up soon. History outlives eviction, so even a cache smaller than one token's experts keeps the popular
// ones, where recency alone would keep none. The constants come from replaying trained models' routing.
class ExpertUsage {
 public:
  static constexpr size_t kBytesPerExpert = 24;

  // Experts are numbered through the layers.
  explicit ExpertUsage(std::span<const uint32_t> experts_by_layer);

  // What a use counts for, this many tokens later.
  static float weight_after(uint32_t tokens);

  // Ages a layer's history by a step's tokens, whose uses add() then records.
  void begin_layer(uint32_t layer, uint32_t tokens);
  void add(size_t expert, float weight);

  float worth(size_t expert) const {
    const History& history = history_[expert];
    return (history.recent + history.lasting) * nearness_[history.layer];
  }
  double lifetime_uses(size_t expert) const { return history_[expert].lifetime; }

 private:
  struct History {
    float recent = 0, lasting = 0;
    uint32_t layer = 0;
    double lifetime = 0;
  };
  static_assert(sizeof(History) == kBytesPerExpert);

  std::vector<History> history_;
  std::vector<size_t> layer_starts_;
  std::vector<float> nearness_;
  float step_weight_ = 1;  // of an expert that every token of the step used
};

}  // namespace plimsoll

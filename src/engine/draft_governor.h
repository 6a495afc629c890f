#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace plimsoll {

// What one reply could guess.
struct DraftOffer {
  std::vector<double> chances;  // of each guess, if those before it were right
  bool by_layer = false;        // if so, each takes a round of the draft layer
  uint32_t taken = 0;
};

// Chooses the drafts that give the most tokens a second, from what steps have cost so far. More rows cost a dense model
// little, and one whose experts stream nearly as much as more steps, so only measuring can tell.
class DraftGovernor {
 public:
  DraftGovernor();

  // Sets `taken`, up to `most` in all. There is an offer, perhaps empty, for each reply of the step.
  void choose(std::span<DraftOffer> offers, uint32_t most) const;
  double layer_chance() const;

  void record_step(uint32_t replies, uint32_t drafts, double seconds);
  void record_round(double seconds);
  void record_layer(uint32_t drafted, uint32_t accepted);

 private:
  // The logarithms of a one-row step's seconds, and of what each doubling of the rows multiplies them by. A Kalman
  // filter tells a machine that has become slower from rows that cost more.
  static constexpr size_t kTerms = 10;
  using Terms = std::array<double, kTerms>;

  static Terms weights_of(uint32_t rows);
  double step_seconds(uint32_t rows) const;

  Terms terms_;
  std::array<Terms, kTerms> covariance_{};
  uint64_t steps_ = 0, drafting_steps_ = 0;  // in all, and in a row
  double round_share_ = 0.1;                 // of a one-row step
  double accepted_ = 0, judged_ = 0;         // of the layer's drafts, with older ones counting less
};

}  // namespace plimsoll

#include "compute/cpu/foresight.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace plimsoll {
namespace {

constexpr float kMostWrong = 0.35F, kWeightOfLatest = 0.02F;
constexpr uint32_t kStepsBetweenTries = 8;

}  // namespace

bool Foresight::trusts(uint32_t rank) const { return wrong_[rank] < kMostWrong; }

bool Foresight::is_wanted() const { return steps_ % kStepsBetweenTries == 0 || std::ranges::min(wrong_) < kMostWrong; }

void Foresight::begin_step() {
  ++steps_;
  begin(0);
}

void Foresight::begin(uint32_t sublayer) {
  sublayer_ = sublayer;
  guess_count_ = read_count_ = 0;
}

void Foresight::add(uint32_t rank, uint32_t expert) {
  if (std::ranges::count(std::span(guesses_).first(guess_count_), expert, &Guess::expert) > 0) return;
  guesses_[guess_count_++] = {rank, expert};
  if (trusts(rank) && read_count_ < kMostReads) reads_[read_count_++] = expert;
}

std::span<const uint32_t> Foresight::take_reads() { return std::span(reads_).first(std::exchange(read_count_, 0)); }

void Foresight::judge(uint32_t sublayer, FunctionRef<bool(uint32_t)> is_chosen) {
  if (sublayer != sublayer_) return;
  for (const auto [rank, expert] : std::span(guesses_).first(std::exchange(guess_count_, 0)))
    wrong_[rank] = std::lerp(wrong_[rank], is_chosen(expert) ? 0.0F : 1.0F, kWeightOfLatest);
}

}  // namespace plimsoll

#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/function_ref.h"

namespace plimsoll {

// Guesses of a sublayer's experts, all made equally early. A wrong guess holds up the reads that follow it, so each
// rank of the router's choices is read ahead only while it mostly turns out right.
class Foresight {
 public:
  static constexpr uint32_t kRanks = 8, kMostRows = 8, kMostReads = 3;

  // Whether this step should guess. If no rank is trusted, one step in a few still does, to keep the record.
  bool is_wanted() const;
  void begin_step();

  void begin(uint32_t sublayer);
  // Of an expert that is not in memory, likeliest first.
  void add(uint32_t rank, uint32_t expert);
  uint32_t sublayer() const { return sublayer_; }
  // The guesses that are worth reading, once.
  std::span<const uint32_t> take_reads();
  // Once the router has chosen.
  void judge(uint32_t sublayer, FunctionRef<bool(uint32_t expert)> is_chosen);

 private:
  struct Guess {
    uint32_t rank, expert;
  };

  bool trusts(uint32_t rank) const;

  std::array<float, kRanks> wrong_{0.2F, 0.2F, 0.2F, 0.2F, 0.4F, 0.4F, 0.4F, 0.4F};  // shares, as running means
  std::array<Guess, size_t{kRanks} * kMostRows> guesses_{};
  std::array<uint32_t, kMostReads> reads_{};
  uint32_t sublayer_ = 0, guess_count_ = 0, read_count_ = 0;
  uint32_t steps_ = 0;
};

}  // namespace plimsoll

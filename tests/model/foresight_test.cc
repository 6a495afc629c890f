#include "compute/cpu/foresight.h"

#include <gmock/gmock.h>

namespace plimsoll {
namespace {

using testing::ElementsAre;

// Guesses expert n at rank n, and returns what it would read.
std::vector<uint32_t> guess(Foresight& foresight, uint32_t right_ranks) {
  foresight.begin_step();
  foresight.begin(3);
  for (uint32_t rank = 0; rank < Foresight::kRanks; ++rank) foresight.add(rank, rank);
  const std::span<const uint32_t> reads = foresight.take_reads();
  foresight.judge(3, [&](uint32_t expert) { return (right_ranks >> expert & 1) != 0; });
  return {reads.begin(), reads.end()};
}

TEST(Foresight, ReadsTheRanksThatComeTrue) {
  Foresight foresight;
  for (int step = 0; step < 100; ++step) guess(foresight, 0b100001);
  EXPECT_THAT(guess(foresight, 0), ElementsAre(0, 5));
  for (int step = 0; step < 100; ++step) guess(foresight, 0xFF);
  EXPECT_THAT(guess(foresight, 0), ElementsAre(0, 1, 2));
}

TEST(Foresight, SeldomGuessesWhileNoneDoes) {
  Foresight foresight;
  for (int step = 0; step < 100; ++step) guess(foresight, 0);
  int wanted = 0;
  for (int step = 0; step < 16; ++step) {
    EXPECT_THAT(guess(foresight, 0), ElementsAre());
    wanted += foresight.is_wanted() ? 1 : 0;
  }
  EXPECT_EQ(wanted, 2);
}

}  // namespace
}  // namespace plimsoll

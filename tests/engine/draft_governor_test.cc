#include "engine/draft_governor.h"

#include <gtest/gtest.h>

#include <random>

namespace plimsoll {
namespace {

// Simulated seconds for each token, where a step without drafts takes about one.
double simulate(DraftGovernor& governor, int tokens, double acceptance, double cost_per_draft) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform;
  double seconds = 0;
  int done = 0;
  while (done < tokens) {
    const uint32_t drafted = governor.choose(3);
    uint32_t accepted = 0;
    while (accepted < drafted && uniform(random) < acceptance) ++accepted;
    const double step = (1 + cost_per_draft * drafted) * (0.95 + 0.1 * uniform(random));
    governor.record(drafted, accepted, step);
    seconds += step;
    done += 1 + static_cast<int>(accepted);
  }
  return seconds / done;
}

TEST(DraftGovernor, CostsLittleWhereSpeculationLoses) {
  for (const int tokens : {32, 100, 2000}) {
    for (const double acceptance : {0.0, 0.5}) {
      DraftGovernor governor;
      EXPECT_LT(simulate(governor, tokens, acceptance, 0.8), 1.05) << tokens << " " << acceptance;
    }
  }
}

TEST(DraftGovernor, DraftsWhereItPaysAndStopsWhenThatEnds) {
  DraftGovernor governor;
  EXPECT_LT(simulate(governor, 1000, 0.85, 0.1), 0.47);  // three drafts would give 0.41, and one 0.59
  EXPECT_LT(simulate(governor, 1000, 0.0, 0.8), 1.05);
}

TEST(DraftGovernor, NeverPassesTheMost) {
  DraftGovernor governor;
  simulate(governor, 500, 1.0, 0.01);
  EXPECT_EQ(governor.choose(0), 0);
  EXPECT_LE(governor.choose(1), 1);
}

}  // namespace
}  // namespace plimsoll

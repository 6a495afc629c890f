#include "store/expert_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "support/routing_replay.h"

namespace plimsoll {
namespace {

TEST(ExpertCache, BeatsLruOnSkewedRouting) {
  std::mt19937 random(1);
  std::geometric_distribution<uint32_t> popularity(0.07);
  Trace trace(200, std::vector<Choice>(12));
  for (auto& token : trace) {
    for (Choice& choice : token) {
      std::set<uint32_t> chosen;
      while (chosen.size() < 8) chosen.insert(popularity(random) % 64);
      choice.assign(chosen.begin(), chosen.end());
    }
  }
  for (const double share : {0.06, 0.125, 0.25, 0.5}) {
    const auto slots = static_cast<size_t>(share * 64 * 12);
    const double ours = our_hit_percent(trace, 64, slots), lru = reference_hit_percent(trace, 64, slots, false);
    EXPECT_GE(ours, lru == 0 ? 15 : lru - 1) << share;
  }
}

TEST(ExpertCache, NeverEvictsTheMostUsedWhenAskedToKeepThem) {
  for (const uint32_t kept : {0, 2}) {
    Bench bench(1, 16, 2, kept, 4);
    for (int token = 0; token < 500; ++token) bench.run_token({{0, 1}});
    for (uint32_t token = 0; token < 400; ++token) bench.run_token({{2 + token % 3, 5 + token % 3}});
    EXPECT_EQ(bench.cache.holds(0, 0) && bench.cache.holds(0, 1), kept == 2);
  }
}

TEST(DiskDispatcher, AListIsReadBesideTheExperts) {
  constexpr StoredMatrix kMatrix{.rows = 1, .columns = 1};
  const std::vector<StoredMlp> stored(100, {kMatrix, kMatrix, kMatrix});
  const ExpertSet set{.layers = {stored}, .used_per_token = 1};
  EmptyDisk disk;
  DiskDispatcher dispatcher(disk);
  ExpertCache cache(set, dispatcher);
  ASSERT_TRUE(cache.resize(ExpertCache::full_bytes(set)).ok());
  std::vector<ExpertDemand> demands(stored.size());
  for (uint32_t expert = 0; expert < stored.size(); ++expert) demands[expert] = {expert, 1};
  cache.demand(0, demands);
  dispatcher.poll();
  EXPECT_LT(dispatcher.room(), 3);

  std::array<std::byte, kDiskAlignment> memory{};
  const std::vector<Read> reads(200, {.size = kDiskAlignment, .needed = 10, .destination = memory.data()});
  Bytes arrived;
  EXPECT_TRUE(dispatcher.read(reads, [&](Bytes more) { return (arrived += more) > Bytes(); }).ok());
  EXPECT_EQ(arrived, Bytes(2000));
  size_t delivered = 0;
  while (const size_t wave = cache.next_wave()->size()) delivered += wave;
  EXPECT_EQ(delivered, stored.size());
  EXPECT_TRUE(cache.end_step().ok());
}

}  // namespace
}  // namespace plimsoll

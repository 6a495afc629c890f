#include "store/expert_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <set>
#include <sstream>

namespace plimsoll {
namespace {

// Finishes every read at once, and moves no byte.
class EmptyDisk final : public Disk {
 public:
  void submit(std::span<const Read> reads) override {
    for (const Read& read : reads) tags_.push_back(read.tag);
  }
  size_t reap(std::span<Completion> out, bool) override {
    size_t count = 0;
    for (; count < out.size() && !tags_.empty(); tags_.pop_back()) out[count++] = {tags_.back(), {}};
    return count;
  }
  std::string method() const override { return "empty"; }

 private:
  std::vector<uint64_t> tags_;
};

using Choice = std::vector<uint32_t>;            // one layer's experts
using Trace = std::vector<std::vector<Choice>>;  // by token and layer

class Bench {
 public:
  Bench(uint32_t layers, uint32_t experts, uint32_t used, uint32_t kept, size_t slots)
      : stored_(experts, {kMatrix, kMatrix, kMatrix}),
        set_{std::vector<std::span<const StoredMlp>>(layers, stored_), used, kept},
        cache(set_, dispatcher_) {
    EXPECT_TRUE(cache.resize(Bytes(ExpertCache::full_bytes(set_).count() / layers / experts * slots)).ok());
  }

  void run_token(const std::vector<Choice>& layers) {
    cache.begin_step(1);
    for (uint32_t layer = 0; layer < layers.size(); ++layer) {
      std::vector<ExpertDemand> demands;
      for (const uint32_t expert : layers[layer]) demands.push_back({expert, 1});
      cache.demand(layer, demands);
      size_t delivered = 0;
      while (const size_t wave = cache.next_wave()->size()) delivered += wave;
      ASSERT_EQ(delivered, demands.size());
    }
    ASSERT_TRUE(cache.end_step().ok());
  }

 private:
  static constexpr StoredMatrix kMatrix{.rows = 1, .columns = 1};
  std::vector<StoredMlp> stored_;
  ExpertSet set_;
  EmptyDisk disk_;
  DiskDispatcher dispatcher_{disk_};

 public:
  ExpertCache cache;
};

double our_hit_percent(const Trace& trace, uint32_t experts, size_t slots) {
  Bench bench(static_cast<uint32_t>(trace[0].size()), experts, static_cast<uint32_t>(trace[0][0].size()), 0, slots);
  for (const auto& token : trace) bench.run_token(token);
  return 100.0 * static_cast<double>(bench.cache.counters().hits) / static_cast<double>(bench.cache.counters().demands);
}

// Evicts the expert used longest ago, or with `clairvoyant` the one whose next use is furthest away.
double reference_hit_percent(const Trace& trace, uint32_t experts, size_t slots, bool clairvoyant) {
  std::vector<size_t> uses;
  for (const auto& token : trace) {
    for (size_t layer = 0; layer < token.size(); ++layer) {
      for (const uint32_t expert : token[layer]) uses.push_back(layer * experts + expert);
    }
  }
  std::vector<int64_t> worth(uses.size());
  std::map<size_t, int64_t> next_use, held;
  for (auto i = std::ssize(uses) - 1; i >= 0; --i) {
    worth[i] = !clairvoyant ? i : next_use.contains(uses[i]) ? -next_use[uses[i]] : -std::ssize(uses) - i;
    next_use[uses[i]] = i;
  }
  std::map<int64_t, size_t> by_worth;
  size_t hits = 0;
  for (size_t first = 0, used = trace[0][0].size(); first < uses.size(); first += used) {
    for (size_t i = first; i < first + used; ++i) hits += held.contains(uses[i]) ? by_worth.erase(held[uses[i]]) : 0;
    for (; by_worth.size() + used > slots; by_worth.erase(by_worth.begin())) held.erase(by_worth.begin()->second);
    for (size_t i = first; i < first + used; ++i) by_worth[held[uses[i]] = worth[i]] = uses[i];
  }
  return 100.0 * static_cast<double>(hits) / static_cast<double>(uses.size());
}

void expect_no_worse_than_lru(const std::string& name, const Trace& trace, uint32_t experts) {
  for (const double share : {0.06, 0.125, 0.25, 0.5}) {
    const auto slots = static_cast<size_t>(share * experts * static_cast<double>(trace[0].size()));
    const double ours = our_hit_percent(trace, experts, slots),
                 lru = reference_hit_percent(trace, experts, slots, false);
    const double best = reference_hit_percent(trace, experts, slots, true);
    std::printf("%s, %.1f%% cached: LRU %.1f, Plimsoll %.1f, clairvoyant %.1f\n", name.c_str(), 100 * share, lru, ours,
                best);
    EXPECT_GE(ours, lru == 0 ? 15 : lru - 1);
  }
}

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
  expect_no_worse_than_lru("skewed", trace, 64);
}

// Each line of a trace is a token, and ends with a JSON list that has a list of experts for each layer.
TEST(ExpertCache, IsNoWorseThanLruOnRealRouting) {
  const char* folder = std::getenv("PLIMSOLL_ROUTING_TRACES");
  if (folder == nullptr) GTEST_SKIP() << "PLIMSOLL_ROUTING_TRACES names no folder of routing traces";
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    Trace trace;
    uint32_t experts = 0;
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) {
      std::istringstream lists(line.substr(line.find("[[") + 1));
      trace.emplace_back();
      for (char mark = 0; lists >> mark && mark != ']';) {
        if (mark == '[') trace.back().emplace_back();
        for (uint32_t expert = 0; mark == '[' && lists >> expert;) {
          trace.back().back().push_back(expert);
          experts = std::max(experts, expert + 1);
          if (lists.get() == ']') break;
        }
      }
    }
    expect_no_worse_than_lru(entry.path().stem(), trace, experts);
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
  std::vector<ExpertDemand> demands;
  for (uint32_t expert = 0; expert < stored.size(); ++expert) demands.push_back({expert, 1});
  cache.demand(0, demands);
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

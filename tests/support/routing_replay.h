// Replaying a model's routing through the expert cache, and through two other policies.
#pragma once

#include <map>
#include <vector>

#include "store/expert_cache.h"

namespace plimsoll {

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
    const Status resized = cache.resize(Bytes(ExpertCache::full_bytes(set_).count() / layers / experts * slots));
    CHECK(resized.ok());
  }

  void run_token(const std::vector<Choice>& layers) {
    cache.begin_step(1);
    for (uint32_t layer = 0; layer < layers.size(); ++layer) {
      std::vector<ExpertDemand> demands;
      for (const uint32_t expert : layers[layer]) demands.push_back({expert, 1});
      cache.demand(layer, demands);
      size_t delivered = 0;
      while (const size_t wave = cache.next_wave()->size()) delivered += wave;
      CHECK(delivered == demands.size());
    }
    const Status ended = cache.end_step();
    CHECK(ended.ok());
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

inline double our_hit_percent(const Trace& trace, uint32_t experts, size_t slots) {
  Bench bench(static_cast<uint32_t>(trace[0].size()), experts, static_cast<uint32_t>(trace[0][0].size()), 0, slots);
  for (const auto& token : trace) bench.run_token(token);
  return 100.0 * static_cast<double>(bench.cache.counters().hits) / static_cast<double>(bench.cache.counters().demands);
}

// Evicts the expert used longest ago, or with `clairvoyant` the one whose next use is furthest away.
inline double reference_hit_percent(const Trace& trace, uint32_t experts, size_t slots, bool clairvoyant) {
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

}  // namespace plimsoll

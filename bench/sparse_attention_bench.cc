// Attention's time for one token of GLM-5.2, over all 78 layers, at a shallow and a deep context. It leaves out the
// projections, which do not depend on the depth. The deep context takes 3.1 GB.
//
// Usage: sparse_attention_bench [THREADS]
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

#include "compute/cpu/row_selector.h"
#include "kernels/instruction_set.h"
#include "model/blocks/mla.h"
#include "model/page_layout.h"

namespace plimsoll {
namespace {

constexpr uint32_t kLayers = 78, kHeads = 64, kLatent = 512, kRotated = 64;
constexpr uint32_t kIndexerHeads = 32, kIndexerSize = 128, kTopK = 2048;
constexpr float kScoreScale = 1.0F / 16;
constexpr size_t kRuns = 9;

ModelSpec glm_geometry() {
  ModelSpec spec;
  for (uint32_t layer = 0; layer < kLayers; ++layer) {
    modeling::Mla mla{.latent_size = kLatent, .rotated_size = kRotated};
    if (layer < 3 || layer % 4 == 2) mla.indexer = {.head_size = kIndexerSize, .rotated_size = kRotated};
    spec.trunk.push_back({PlainResidual{}, mla});
  }
  return spec;
}

// Runs of normal values from random places in one table, which is far quicker than drawing each.
class Noise {
 public:
  static constexpr size_t kLongestRun = size_t{kHeads} * (kLatent + kRotated);

  Noise() : values_(32 * kLongestRun) {
    std::normal_distribution<float> normal;
    for (float& value : values_) value = normal(random_);
  }
  float* run() { return &values_[random_() % (values_.size() - kLongestRun)]; }

 private:
  std::mt19937 random_{1};
  std::vector<float> values_;
};

double milliseconds_of(FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

class Bench {
 public:
  explicit Bench(ThreadPool& pool) : pool_(pool) {}

  Status report(uint32_t depth) {
    TRY(grow(depth + 1));
    Arena counting = Arena::counting();
    RowSelector::carve(counting, 1, kTopK);
    TRY_ASSIGN(const Mapping memory, Mapping::create(counting.used()));
    Arena arena(memory.bytes());
    const RowSelector selector = RowSelector::carve(arena, 1, kTopK);

    const RowPlace place{&context_, depth, context_.position(depth)};
    std::vector<double> indexer(kRuns), gather(kRuns);
    for (size_t run = 0; run < kRuns; ++run) {
      for (uint32_t layer = 0; layer < kLayers; ++layer) {
        if (has_indexer(layer)) indexer[run] += time_indexer(layer, place, selector);
        gather[run] += time_gather(layer, place, chosen_[0]);
      }
    }
    fmt::print("| {} | {:.1f} | {:.1f} |\n", depth, median(indexer), median(gather));
    return {};
  }

 private:
  bool has_indexer(uint32_t layer) const { return layout_.of(layer).key_rows.size() > 1; }

  Status grow(uint32_t rows) {
    const uint32_t first = context_.rows();
    TRY(context_.append(std::vector<Token>(rows - first), static_cast<int32_t>(first)));
    for (uint32_t row = first; row < rows; ++row) {
      const auto fill = [&](const KeyRows& keys) {
        store_key_row(keys, context_.pages()[row / kPageRows], row % kPageRows, noise_.run(), noise_.run());
      };
      for (uint32_t layer = 0; layer < kLayers; ++layer) {
        fill(layout_.of(layer).key_rows[0]);
        if (has_indexer(layer)) fill(layout_.of(layer).key_rows[1]);
      }
    }
    return {};
  }

  double time_indexer(uint32_t layer, const RowPlace& place, const RowSelector& selector) {
    const IndexerQueries queries{{noise_.run()}, {noise_.run()}, kIndexerHeads};
    return milliseconds_of(
        [&] { selector.select(pool_, layout_.of(layer).key_rows[1], {&place, 1}, queries, chosen_); });
  }

  double time_gather(uint32_t layer, const RowPlace& place, std::span<const uint32_t> chosen) {
    std::copy_n(noise_.run(), queries_.size(), queries_.begin());
    return milliseconds_of([&] {
      pool_.for_each(kHeads / kLatentHeads, [&](uint32_t task) {
        float* heads = &queries_[size_t{task} * kLatentHeads * (kLatent + kRotated)];
        constexpr uint32_t kWidth = kLatent + kRotated;
        const SeenRows seen{layout_.of(layer).key_rows[0], context_.pages(), place.position, place.row + 1, chosen};
        attend_latent({&seen, 1}, kScoreScale,
                      {kLatentHeads, heads, kWidth, kWidth, heads + kRotated, kLatent, kWidth});
      });
    });
  }

  ThreadPool& pool_;
  PageLayout layout_{glm_geometry(), {}};
  PagePool pages_{layout_.page_bytes()};
  PageTable context_{pages_, Holder::kCaller};
  std::vector<uint32_t> chosen_rows_ = std::vector<uint32_t>(kTopK + 1);
  ChosenRows chosen_{chosen_rows_.data(), 0, kTopK};
  Noise noise_;
  std::vector<float> queries_ = std::vector<float>(Noise::kLongestRun);
};

Status run(uint32_t threads) {
  TRY_ASSIGN(const auto pool, ThreadPool::create(threads));
  fmt::print("{}, {} threads, medians of {}\n\n", instruction_set(), threads, kRuns);
  fmt::print("| Depth | Indexer, ms | Gather and attend, ms |\n|---|---|---|\n");
  Bench bench(*pool);
  TRY(bench.report(2048));
  return bench.report(32768);
}

}  // namespace
}  // namespace plimsoll

int main(int argc, char** argv) {
  const unsigned long threads = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : std::thread::hardware_concurrency();
  const plimsoll::Status status = plimsoll::run(static_cast<uint32_t>(std::clamp(threads, 1UL, 1024UL)));
  if (!status.ok()) fmt::print(stderr, "{}\n", status.error().message);
  return status.ok() ? 0 : 1;
}

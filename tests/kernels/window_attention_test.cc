#include <gtest/gtest.h>

#include "kernels/attention.h"
#include "support/instruction_sets.h"
#include "support/random_weights.h"

namespace plimsoll {
namespace {

constexpr uint32_t kRows = 420, kSize = 32;
constexpr float kScale = 0.3F, kSink = 2;

struct WindowCase {
  std::vector<float> run(uint32_t window, uint32_t chunk, KvType type) const {
    const KvHead head{0, kSize, {type, type}};
    std::vector<std::vector<std::byte>> pages(pages_in_window(window), std::vector<std::byte>(head.bytes()));
    std::vector<std::byte*> ring;
    ring.reserve(pages.size());
    for (std::vector<std::byte>& page : pages) ring.push_back(page.data());
    std::vector<float> out(queries.size());
    for (uint32_t first = 0; first < kRows; first += chunk) {
      std::vector<Query> pending;
      for (uint32_t row = first; row < std::min(kRows, first + chunk); ++row) {
        const size_t at = size_t{row} * kSize;
        store_key_and_value(head, ring[row / kPageRows % ring.size()], row % kPageRows, &keys[at], &values[at]);
        pending.push_back({&queries[at], &out[at], 0, row + 1, kSink});
      }
      for (std::span<const Query> left = pending; !left.empty();) {
        const size_t count = std::min<size_t>(left.size(), kAttendMostQueries);
        attend_in_window(head, ring, window, kScale, left.first(count));
        left = left.subspan(count);
      }
    }
    return out;
  }

  std::vector<double> run_slowly(uint32_t window) const {
    std::vector<double> out(queries.size());
    for (size_t row = 0; row < kRows; ++row) {
      double total = std::exp(double{kSink});
      for (size_t seen = row + 1 - std::min<size_t>(window, row + 1); seen <= row; ++seen) {
        double score = 0;
        for (size_t i = 0; i < kSize; ++i) score += double{queries[row * kSize + i]} * keys[seen * kSize + i];
        const double weight = std::exp(score * kScale);
        total += weight;
        for (size_t i = 0; i < kSize; ++i) out[row * kSize + i] += weight * values[seen * kSize + i];
      }
      for (size_t i = 0; i < kSize; ++i) out[row * kSize + i] /= total;
    }
    return out;
  }

  std::mt19937 random{1};
  std::vector<float> queries = random_floats(random, size_t{kRows} * kSize);
  std::vector<float> keys = random_floats(random, queries.size()), values = random_floats(random, queries.size());
};

// The windows lie on both sides of where a ring gets another page.
TEST(WindowAttention, MatchesItsDefinitionInAnyChunks) {
  const WindowCase test;
  for (const uint32_t window : {1, 2, 65, 66, 128}) {
    SCOPED_TRACE(window);
    const std::vector<double> expected = test.run_slowly(window);
    on_each_instruction_set([&] {
      const std::vector<float> single = test.run(window, 1, KvType::kF32);
      for (size_t at = 0; at < single.size(); ++at) ASSERT_NEAR(single[at], expected[at], 1e-5) << at;
      for (const uint32_t chunk : {7U, 63U, kPageRows})
        EXPECT_TRUE(test.run(window, chunk, KvType::kF32) == single) << chunk;
      for (const KvType type : {KvType::kF16, KvType::kQ8_0})
        EXPECT_TRUE(test.run(window, 64, type) == test.run(window, 1, type));
    });
  }
}

}  // namespace
}  // namespace plimsoll

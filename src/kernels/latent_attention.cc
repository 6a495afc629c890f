#include "kernels/latent_attention.h"

#include <algorithm>

#include "base/errors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/latent_attention.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

constexpr float kLowestScore = -1e30F;  // finite, so that differences of scores never give NaN
constexpr float kLowestExponent = -60;  // smaller weights cannot matter, and would bring slow subnormal products

constexpr size_t kHeadVectors = kLatentHeads / kLanes;
constexpr size_t kStrip = (kManyRegisters ? 16 : 8) / kHeadVectors;  // sums that stay in registers
constexpr size_t kTileRows = 16;
constexpr size_t kTileStride = KeyRows::kMostWidth + 16;  // no multiple of a large power of two, for the cache's sake
constexpr size_t kCacheLine = 64;

// One value for each head.
struct alignas(kCacheLine) Heads {
  float of[kLatentHeads];
};

struct RowList {
  uint32_t rows[kTileRows];
  size_t count = 0;
};

// Stored rows as floats; those past the count are zeros.
struct alignas(kCacheLine) Tile {
  float values[kTileRows * kTileStride];

  void load(const KeyRows& keys, std::span<std::byte* const> pages, const RowList& list) {
    for (size_t i = 0; i < list.count; ++i) {
      load_key_row(keys, pages[list.rows[i] / kPageRows], list.rows[i] % kPageRows, values + i * kTileStride);
    }
    for (size_t i = list.count; i < kTileRows; ++i) std::fill_n(values + i * kTileStride, keys.width(), 0.0F);
  }
};

// Absent heads become zeros.
void spread_over_lanes(const float* values, size_t heads, size_t width, Heads* out) {
  for (size_t i = 0; i < width; ++i) {
    for (size_t head = 0; head < kLatentHeads; ++head) out[i].of[head] = head < heads ? values[head * width + i] : 0;
  }
}

// out[i] = out[i] * keep + the sum over k of tile[i * kAlong + k * kAcross] * factors[k], for kStrip values of i.
// Without `keep` the sum starts from zero.
template <size_t kAlong, size_t kAcross>
HWY_INLINE void multiply_strip(const float* tile, const Heads* factors, size_t depth, const Heads* keep, Heads* out) {
  Floats sums[kStrip][kHeadVectors];
  PLIMSOLL_UNROLL
  for (size_t i = 0; i < kStrip; ++i) {
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kHeadVectors; ++v) {
      sums[i][v] = keep ? hn::Mul(hn::Load(kF32, out[i].of + v * kLanes), hn::Load(kF32, keep->of + v * kLanes))
                        : hn::Zero(kF32);
    }
  }
  for (size_t k = 0; k < depth; ++k, tile += kAcross) {
    Floats factor[kHeadVectors];
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kHeadVectors; ++v) factor[v] = hn::Load(kF32, factors[k].of + v * kLanes);
    PLIMSOLL_UNROLL
    for (size_t i = 0; i < kStrip; ++i) {
      const Floats value = hn::Set(kF32, tile[i * kAlong]);
      PLIMSOLL_UNROLL
      for (size_t v = 0; v < kHeadVectors; ++v) sums[i][v] = hn::MulAdd(value, factor[v], sums[i][v]);
    }
  }
  PLIMSOLL_UNROLL
  for (size_t i = 0; i < kStrip; ++i) {
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kHeadVectors; ++v) hn::Store(sums[i][v], kF32, out[i].of + v * kLanes);
  }
}

HWY_NOINLINE void dot_rows(const Tile& tile, const Heads* queries, size_t width, Heads* dots) {
  for (size_t row = 0; row < kTileRows; row += kStrip) {
    multiply_strip<kTileStride, 1>(tile.values + row * kTileStride, queries, width, nullptr, dots + row);
  }
}

// The running softmax.
struct Softmax {
  Heads highest, weight_sums;
  Heads keep;  // what earlier tiles' results shrink by

  // Turns a tile's dot products into weights.
  HWY_NOINLINE void weigh(Heads* dots, size_t count, float score_scale) {
    for (size_t at = 0; at < kLatentHeads; at += kLanes) {
      const auto score = [&](size_t row) HWY_ATTR {
        return hn::Mul(hn::Load(kF32, dots[row].of + at), hn::Set(kF32, score_scale));
      };
      const Floats before = hn::Load(kF32, highest.of + at);
      Floats now = before;
      for (size_t row = 0; row < count; ++row) now = hn::Max(now, score(row));
      const auto weight_of = [&](Floats value) HWY_ATTR {
        const Floats exponent = hn::Sub(value, now), lowest = hn::Set(kF32, kLowestExponent);
        return hn::IfThenZeroElse(hn::Lt(exponent, lowest), hn::Exp(kF32, hn::Max(exponent, lowest)));
      };
      const Floats kept = weight_of(before);
      Floats sum = hn::Mul(hn::Load(kF32, weight_sums.of + at), kept);
      for (size_t row = 0; row < count; ++row) {
        const Floats weight = weight_of(score(row));
        hn::Store(weight, kF32, dots[row].of + at);
        sum = hn::Add(sum, weight);
      }
      hn::Store(now, kF32, highest.of + at);
      hn::Store(sum, kF32, weight_sums.of + at);
      hn::Store(kept, kF32, keep.of + at);
    }
  }
};

// The next rows that the query sees, from `cursor` on.
RowList next_visible(std::span<std::byte* const> pages, const LatentQuery& query, size_t& cursor) {
  RowList list;
  const size_t end = query.chosen.empty() ? query.rows : query.chosen.size();
  for (; cursor < end && list.count < kTileRows; ++cursor) {
    const uint32_t row = query.chosen.empty() ? static_cast<uint32_t>(cursor) : query.chosen[cursor];
    if (page_positions(pages[row / kPageRows])[row % kPageRows] <= query.position) list.rows[list.count++] = row;
  }
  return list;
}

// Fetches the next tile's rows a little at a time, since chosen rows lie too far apart for the processor to guess.
class Prefetcher {
 public:
  Prefetcher(const KeyRows& keys, std::span<std::byte* const> pages, const RowList& list)
      : count_(list.count), row_bytes_(keys.row_bytes()) {
    for (size_t i = 0; i < count_; ++i)
      rows_[i] = keys.row_in(pages[list.rows[i] / kPageRows], list.rows[i] % kPageRows);
  }

  void fetch_a_line_of_each() {
    for (size_t i = 0; offset_ < row_bytes_ && i < count_; ++i) prefetch_to_l2(rows_[i] + offset_);
    offset_ += kCacheLine;
  }
  void fetch_all() {
    while (offset_ < row_bytes_) fetch_a_line_of_each();
  }

 private:
  const std::byte* rows_[kTileRows];
  size_t count_, row_bytes_, offset_ = 0;
};

RowList consecutive(size_t first, size_t end) {
  RowList list;
  for (size_t row = first; row < end && list.count < kTileRows; ++row) {
    list.rows[list.count++] = static_cast<uint32_t>(row);
  }
  return list;
}

}  // namespace

void attend_latent_simd(const KeyRows& keys, std::span<std::byte* const> pages, float score_scale,
                        const LatentQuery& query) {
  Tile tile;
  Heads queries[KeyRows::kMostWidth], means[KeyRows::kMostWidth], weights[kTileRows];
  spread_over_lanes(query.values, query.heads, keys.width(), queries);
  std::fill_n(means, keys.plain, Heads{});
  Softmax softmax{};
  std::ranges::fill(softmax.highest.of, kLowestScore);

  size_t cursor = 0;
  for (RowList list = next_visible(pages, query, cursor); list.count > 0;) {
    tile.load(keys, pages, list);
    dot_rows(tile, queries, keys.width(), weights);
    softmax.weigh(weights, list.count, score_scale);
    const RowList next = next_visible(pages, query, cursor);
    Prefetcher prefetcher(keys, pages, next);
    for (size_t i = 0; i < keys.plain; i += kStrip) {
      prefetcher.fetch_a_line_of_each();
      multiply_strip<1, kTileStride>(tile.values + keys.rotated + i, weights, list.count, &softmax.keep, means + i);
    }
    list = next;
  }
  for (size_t head = 0; head < query.heads; ++head) {
    float* out = query.values + head * keys.width() + keys.rotated;
    const float share = 1 / softmax.weight_sums.of[head];
    for (size_t i = 0; i < keys.plain; ++i) out[i] = means[i].of[head] * share;
  }
}

void score_rows_simd(const KeyRows& keys, std::span<std::byte* const> pages, const IndexerQuery& query,
                     uint32_t first_row, std::span<float> scores) {
  constexpr size_t kMostGroups = IndexerQuery::kMostHeads / kLatentHeads;
  Tile tile;
  Heads queries[kMostGroups][IndexerQuery::kMostHeadSize], weights[kMostGroups], dots[kMostGroups][kTileRows];
  size_t groups = 0;
  for (size_t first = 0; first < query.heads; first += kLatentHeads, ++groups) {
    spread_over_lanes(query.values + first * keys.width(), query.heads - first, keys.width(), queries[groups]);
    spread_over_lanes(query.weights + first, query.heads - first, 1, weights + groups);
  }
  const size_t end = first_row + scores.size();
  for (size_t first = first_row; first < end; first += kTileRows) {
    const RowList list = consecutive(first, end);
    tile.load(keys, pages, list);
    Prefetcher(keys, pages, consecutive(first + kTileRows, end)).fetch_all();
    for (size_t group = 0; group < groups; ++group) dot_rows(tile, queries[group], keys.width(), dots[group]);
    for (size_t row = 0; row < list.count; ++row) {
      Floats sum = hn::Zero(kF32);
      for (size_t group = 0; group < groups; ++group) {
        for (size_t at = 0; at < kLatentHeads; at += kLanes) {
          const Floats dot = hn::ZeroIfNegative(hn::Load(kF32, dots[group][row].of + at));
          sum = hn::MulAdd(dot, hn::Load(kF32, weights[group].of + at), sum);
        }
      }
      scores[first - first_row + row] = hn::ReduceSum(kF32, sum);
    }
  }
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(attend_latent_simd);
HWY_EXPORT(score_rows_simd);

void attend_latent(const KeyRows& keys, std::span<std::byte* const> pages, float score_scale,
                   const LatentQuery& query) {
  CHECK(query.heads <= kLatentHeads && keys.width() <= KeyRows::kMostWidth);
  HWY_DYNAMIC_DISPATCH(attend_latent_simd)(keys, pages, score_scale, query);
}

void score_rows(const KeyRows& keys, std::span<std::byte* const> pages, const IndexerQuery& query, uint32_t first_row,
                std::span<float> scores) {
  CHECK(query.heads <= IndexerQuery::kMostHeads && keys.width() <= IndexerQuery::kMostHeadSize);
  HWY_DYNAMIC_DISPATCH(score_rows_simd)(keys, pages, query, first_row, scores);
}

}  // namespace plimsoll
#endif

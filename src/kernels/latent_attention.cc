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

// Where some rows lie.
struct RowList {
  std::byte* pages[kTileRows];
  uint32_t rows[kTileRows];  // within those pages
  size_t count = 0;

  void add(std::byte* page, uint32_t row) {
    pages[count] = page;
    rows[count++] = row % kPageRows;
  }
};

// Stored rows as floats; those past the count are zeros.
struct alignas(kCacheLine) Tile {
  float values[kTileRows * kTileStride];

  void load(const KeyRows& keys, const RowList& list, size_t column = 0) {
    float* out = values + column;
    for (size_t i = 0; i < list.count; ++i) load_key_row(keys, list.pages[i], list.rows[i], out + i * kTileStride);
    for (size_t i = list.count; i < kTileRows; ++i) std::fill_n(out + i * kTileStride, keys.width(), 0.0F);
  }
};

// Absent heads become zeros.
void spread_over_lanes(const float* values, size_t heads, size_t width, size_t stride, Heads* out) {
  for (size_t i = 0; i < width; ++i) {
    for (size_t head = 0; head < kLatentHeads; ++head) out[i].of[head] = head < heads ? values[head * stride + i] : 0;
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

// The next rows that are seen, from `cursor` on.
RowList next_visible(const SeenRows& seen, uint32_t& cursor) {
  RowList list;
  if (const uint32_t window = std::min(seen.keys.window, seen.rows); window > 0) {
    for (; cursor < window && list.count < kTileRows; ++cursor) {
      const uint32_t row = seen.rows - window + cursor;
      list.add(seen.pages[row / kPageRows % seen.pages.size()], row);
    }
    return list;
  }
  const uint32_t run = seen.chosen_run, in_runs = static_cast<uint32_t>(seen.chosen.size()) * run;
  const uint32_t stored = seen.rows / seen.keys.run, end = seen.chosen.empty() ? stored : in_runs + stored % run;
  for (; cursor < end && list.count < kTileRows; ++cursor) {
    const uint32_t index = cursor < in_runs ? seen.chosen[cursor / run] * run + cursor % run : stored - (end - cursor);
    const uint32_t row = (index + 1) * seen.keys.run - 1;
    std::byte* page = seen.pages[row / kPageRows];
    if (page_positions(page)[row % kPageRows] <= seen.position) list.add(page, row);
  }
  return list;
}

// Fetches the next tile's rows a little at a time, since chosen rows lie too far apart for the processor to guess.
class Prefetcher {
 public:
  Prefetcher(const KeyRows* keys, const RowList& list)
      : count_(keys != nullptr ? list.count : 0), row_bytes_(keys != nullptr ? keys->row_bytes() : 0) {
    for (size_t i = 0; i < count_; ++i) rows_[i] = keys->row_in(list.pages[i], list.rows[i]);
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

RowList consecutive(const KeyRows& keys, std::span<std::byte* const> pages, size_t first, size_t end) {
  RowList list;
  for (size_t index = first; index < end && list.count < kTileRows; ++index) {
    const auto row = static_cast<uint32_t>((index + 1) * keys.run - 1);
    list.add(pages[row / kPageRows], row);
  }
  return list;
}

}  // namespace

void attend_latent_simd(std::span<const SeenRows> kinds, float score_scale, const LatentQuery& query) {
  Tile tile;
  Heads queries[KeyRows::kMostWidth], means[KeyRows::kMostWidth], weights[kTileRows];
  spread_over_lanes(query.values, query.heads, query.size, query.stride, queries);
  std::fill_n(means, query.out_size, Heads{});
  Softmax softmax{};
  std::ranges::fill(softmax.highest.of, kLowestScore);
  if (query.sinks != nullptr) {
    std::copy_n(query.sinks, query.heads, softmax.highest.of);
    std::fill_n(softmax.weight_sums.of, query.heads, 1.0F);
  }

  for (const SeenRows& seen : kinds) {
    const float* averaged = tile.values + seen.width() - query.out_size;
    uint32_t cursor = 0;
    for (RowList list = next_visible(seen, cursor); list.count > 0;) {
      tile.load(seen.keys, list);
      if (seen.values != nullptr) tile.load(*seen.values, list, seen.keys.width());
      dot_rows(tile, queries, query.size, weights);
      softmax.weigh(weights, list.count, score_scale);
      const RowList next = next_visible(seen, cursor);
      Prefetcher next_keys(&seen.keys, next), next_values(seen.values, next);
      for (size_t i = 0; i < query.out_size; i += kStrip) {
        next_keys.fetch_a_line_of_each();
        next_values.fetch_a_line_of_each();
        multiply_strip<1, kTileStride>(averaged + i, weights, list.count, &softmax.keep, means + i);
      }
      list = next;
    }
  }
  for (size_t head = 0; head < query.heads; ++head) {
    float* out = query.out + head * query.out_stride;
    const float share = 1 / softmax.weight_sums.of[head];
    for (size_t i = 0; i < query.out_size; ++i) out[i] = means[i].of[head] * share;
  }
}

void score_rows_simd(const KeyRows& keys, std::span<std::byte* const> pages, const IndexerQuery& query,
                     uint32_t first_row, std::span<float> scores) {
  constexpr size_t kMostGroups = IndexerQuery::kMostHeads / kLatentHeads;
  Tile tile;
  const size_t width = keys.width();
  Heads queries[IndexerQuery::kMostValues / kLatentHeads], weights[kMostGroups], dots[kMostGroups][kTileRows];
  size_t groups = 0;
  for (size_t first = 0; first < query.heads; first += kLatentHeads, ++groups) {
    spread_over_lanes(query.values + first * width, query.heads - first, width, width, queries + groups * width);
    std::ranges::fill(weights[groups].of, 1.0F);
    if (query.weights != nullptr) spread_over_lanes(query.weights + first, query.heads - first, 1, 1, weights + groups);
  }
  const size_t end = first_row + scores.size();
  for (size_t first = first_row; first < end; first += kTileRows) {
    const RowList list = consecutive(keys, pages, first, end);
    tile.load(keys, list);
    Prefetcher(&keys, consecutive(keys, pages, first + kTileRows, end)).fetch_all();
    for (size_t group = 0; group < groups; ++group) dot_rows(tile, queries + group * width, width, dots[group]);
    for (size_t row = 0; row < list.count; ++row) {
      OrderedSum<float> sum;
      for (size_t group = 0; group < groups; ++group) {
        for (size_t at = 0; at < kLatentHeads; at += kLanes) {
          const Floats dot = hn::ZeroIfNegative(hn::Load(kF32, dots[group][row].of + at));
          sum.at(at) = hn::MulAdd(dot, hn::Load(kF32, weights[group].of + at), sum.at(at));
        }
      }
      scores[first - first_row + row] = sum.total();
    }
  }
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(attend_latent_simd);
HWY_EXPORT(score_rows_simd);

void attend_latent(std::span<const SeenRows> kinds, float score_scale, const LatentQuery& query) {
  const uint32_t width = kinds.front().width();
  CHECK(query.heads <= kLatentHeads && width <= KeyRows::kMostWidth && std::max(query.size, query.out_size) <= width);
  HWY_DYNAMIC_DISPATCH(attend_latent_simd)(kinds, score_scale, query);
}

void score_rows(const KeyRows& keys, std::span<std::byte* const> pages, const IndexerQuery& query, uint32_t first_row,
                std::span<float> scores) {
  CHECK(query.heads <= IndexerQuery::kMostHeads && keys.width() <= IndexerQuery::kMostHeadSize);
  CHECK(round_up(query.heads, kLatentHeads) * keys.width() <= IndexerQuery::kMostValues);
  HWY_DYNAMIC_DISPATCH(score_rows_simd)(keys, pages, query, first_row, scores);
}

}  // namespace plimsoll
#endif

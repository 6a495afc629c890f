#include "kernels/attention.h"

#include <algorithm>

#include "base/errors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

constexpr float kLowestScore = -1e30F;  // finite, so that differences of scores never give NaN
constexpr float kLowestExponent = -60;  // smaller weights cannot matter, and would bring slow subnormal products

HWY_INLINE Floats load_floats(const float* values) { return hn::LoadU(kF32, values); }
HWY_INLINE Floats load_floats(const hwy::float16_t* values) { return hn::PromoteTo(kF32, hn::LoadU(kF16, values)); }

HWY_INLINE void store_floats(Floats values, float* out) { hn::StoreU(values, kF32, out); }
HWY_INLINE void store_floats(Floats values, hwy::float16_t* out) {
  const Floats largest = hn::Set(kF32, 65504);
  hn::StoreU(hn::DemoteTo(kF16, hn::Clamp(values, hn::Neg(largest), largest)), kF16, out);
}

template <class Stored>
void store_row(const KvHead& head, std::byte* page, uint32_t row, const float* key, const float* value) {
  auto* keys = reinterpret_cast<Stored*>(page + head.offset);
  Stored* values = keys + size_t{kPageRows + row} * head.head_size;
  for (size_t i = 0; i < head.head_size; i += kLanes) {
    store_floats(hn::LoadU(kF32, value + i), values + i);
    Stored converted[kLanes];
    store_floats(hn::LoadU(kF32, key + i), converted);
    for (size_t lane = 0; lane < kLanes; ++lane) keys[(i + lane) * kPageRows + row] = converted[lane];
  }
}

// The running softmax of one query.
struct Softmax {
  Floats weight_sums;
  float highest;
};

// out[q][column...] = out[q][column...] * keep[q] + sum over i of factors[q][i] * matrix[i][column...], for kVectors
// vectors of columns. Without `keep` the sum starts from zero.
template <size_t kQueries, size_t kVectors, class Stored>
HWY_INLINE void multiply_strip(const float* const* factors, const Stored* matrix, size_t depth, size_t width,
                               size_t column, const float* keep, float* const* out, const Stored* upcoming) {
  Floats sums[kQueries][kVectors];
  PLIMSOLL_UNROLL
  for (size_t q = 0; q < kQueries; ++q) {
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      sums[q][v] =
          keep ? hn::Mul(hn::LoadU(kF32, out[q] + column + v * kLanes), hn::Set(kF32, keep[q])) : hn::Zero(kF32);
    }
  }
  upcoming += column * depth;
  for (size_t i = 0; i < depth; ++i) {
    prefetch_to_l2(upcoming + i * kVectors * kLanes);
    Floats row[kVectors];
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kVectors; ++v) row[v] = load_floats(matrix + i * width + column + v * kLanes);
    PLIMSOLL_UNROLL
    for (size_t q = 0; q < kQueries; ++q) {
      const Floats factor = hn::Set(kF32, factors[q][i]);
      PLIMSOLL_UNROLL
      for (size_t v = 0; v < kVectors; ++v) sums[q][v] = hn::MulAdd(factor, row[v], sums[q][v]);
    }
  }
  PLIMSOLL_UNROLL
  for (size_t q = 0; q < kQueries; ++q) {
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kVectors; ++v) hn::StoreU(sums[q][v], kF32, out[q] + column + v * kLanes);
  }
}

template <size_t kQueries, class Stored>
HWY_NOINLINE void multiply(const float* const* factors, const Stored* matrix, size_t depth, size_t width,
                           const float* keep, float* const* out, const Stored* upcoming) {
  size_t column = 0;
  for (; column + 2 * kLanes <= width; column += 2 * kLanes) {
    multiply_strip<kQueries, 2>(factors, matrix, depth, width, column, keep, out, upcoming);
  }
  if (kLanes == 16 && column < width) {
    multiply_strip<kQueries, 1>(factors, matrix, depth, width, column, keep, out, upcoming);
  }
}

// Turns one page's scores into weights, and returns the factor that earlier pages' results shrink by.
HWY_NOINLINE float weigh(float* scores, const int32_t* positions, int32_t first_row, const Query& query, float scale,
                         Softmax& softmax) {
  Floats highest = hn::Set(kF32, softmax.highest);
  for (size_t i = 0; i < kPageRows; i += kLanes) {
    const auto later = hn::Gt(hn::LoadU(kI32, positions + i), hn::Set(kI32, query.position));
    const auto beyond = hn::Ge(hn::Iota(kI32, i), hn::Set(kI32, static_cast<int32_t>(query.rows) - first_row));
    const auto hidden = hn::RebindMask(kF32, hn::Or(later, beyond));
    const Floats scaled = hn::Mul(hn::LoadU(kF32, scores + i), hn::Set(kF32, scale));
    const Floats score = hn::IfThenElse(hidden, hn::Set(kF32, 2 * kLowestScore), scaled);
    hn::StoreU(score, kF32, scores + i);
    highest = hn::Max(highest, score);
  }
  highest = hn::MaxOfLanes(kF32, highest);
  const auto weight_of = [&](Floats score) HWY_ATTR {
    const Floats exponent = hn::Sub(score, highest), lowest = hn::Set(kF32, kLowestExponent);
    return hn::IfThenZeroElse(hn::Lt(exponent, lowest), hn::Exp(kF32, hn::Max(exponent, lowest)));
  };
  const bool risen = hn::GetLane(highest) > softmax.highest;
  const Floats keep = risen ? weight_of(hn::Set(kF32, softmax.highest)) : hn::Set(kF32, 1);
  Floats weight_sums = hn::Mul(softmax.weight_sums, keep);
  for (size_t i = 0; i < kPageRows; i += kLanes) {
    const Floats weight = weight_of(hn::LoadU(kF32, scores + i));
    hn::StoreU(weight, kF32, scores + i);
    weight_sums = hn::Add(weight_sums, weight);
  }
  softmax = {weight_sums, hn::GetLane(highest)};
  return hn::GetLane(keep);
}

template <class Stored>
struct Tile {
  const int32_t* positions;
  const Stored* keys;
  const Stored* values;
  const Stored* next_keys;
  int32_t first_row;
  size_t rows;
  size_t head_size;
  float score_scale;
};

template <size_t kQueries, class Stored>
void attend_tile(const Tile<Stored>& tile, std::span<const Query> queries, Softmax* softmaxes) {
  for (; queries.size() >= kQueries; queries = queries.subspan(kQueries), softmaxes += kQueries) {
    HWY_ALIGN float scores[kQueries][kPageRows];
    const float* query_rows[kQueries];
    float *score_rows[kQueries], *out_rows[kQueries];
    float keep[kQueries];
    for (size_t q = 0; q < kQueries; ++q) {
      query_rows[q] = queries[q].values;
      score_rows[q] = scores[q];
      out_rows[q] = queries[q].out;
    }
    multiply<kQueries>(query_rows, tile.keys, tile.head_size, kPageRows, nullptr, score_rows, tile.values);
    for (size_t q = 0; q < kQueries; ++q) {
      keep[q] = weigh(scores[q], tile.positions, tile.first_row, queries[q], tile.score_scale, softmaxes[q]);
    }
    multiply<kQueries>(score_rows, tile.values, tile.rows, tile.head_size, keep, out_rows, tile.next_keys);
  }
  if constexpr (kQueries > 1) attend_tile<kQueries / 2>(tile, queries, softmaxes);
}

template <class Stored>
void attend_pages(const KvHead& head, std::span<std::byte* const> pages, float score_scale,
                  std::span<const Query> queries) {
  const uint32_t rows = queries.back().rows;
  Softmax softmaxes[kAttendMostQueries];
  for (size_t q = 0; q < queries.size(); ++q) {
    softmaxes[q] = {hn::Zero(kF32), kLowestScore};
    std::fill_n(queries[q].out, head.head_size, 0.0F);
  }
  const auto keys_of = [&](size_t page) { return reinterpret_cast<const Stored*>(pages[page] + head.offset); };
  for (size_t page = 0; page * kPageRows < rows; ++page) {
    const size_t left = rows - page * kPageRows;
    const Tile<Stored> tile{.positions = page_positions(pages[page]),
                            .keys = keys_of(page),
                            .values = keys_of(page) + size_t{kPageRows} * head.head_size,
                            .next_keys = keys_of(left > kPageRows ? page + 1 : page),
                            .first_row = static_cast<int32_t>(page * kPageRows),
                            .rows = std::min<size_t>(left, kPageRows),
                            .head_size = head.head_size,
                            .score_scale = score_scale};
    attend_tile<kManyRegisters ? 8 : 4>(tile, queries, softmaxes);
  }
  for (size_t q = 0; q < queries.size(); ++q) {
    const Floats total = hn::SumOfLanes(kF32, softmaxes[q].weight_sums);
    for (size_t i = 0; i < head.head_size; i += kLanes) {
      hn::StoreU(hn::Div(hn::LoadU(kF32, queries[q].out + i), total), kF32, queries[q].out + i);
    }
  }
}

}  // namespace

void store_simd(const KvHead& head, std::byte* page, uint32_t row, const float* key, const float* value) {
  (head.types.keys == KvType::kF16 ? store_row<hwy::float16_t> : store_row<float>)(head, page, row, key, value);
}

void attend_simd(const KvHead& head, std::span<std::byte* const> pages, float score_scale,
                 std::span<const Query> queries) {
  (head.types.keys == KvType::kF16 ? attend_pages<hwy::float16_t> : attend_pages<float>)(head, pages, score_scale,
                                                                                         queries);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(store_simd);
HWY_EXPORT(attend_simd);

void store_key_and_value(const KvHead& head, std::byte* page, uint32_t row, const float* key, const float* value) {
  HWY_DYNAMIC_DISPATCH(store_simd)(head, page, row, key, value);
}

void attend(const KvHead& head, std::span<std::byte* const> pages, float score_scale, std::span<const Query> queries) {
  CHECK(queries.size() <= kAttendMostQueries);
  HWY_DYNAMIC_DISPATCH(attend_simd)(head, pages, score_scale, queries);
}

}  // namespace plimsoll
#endif

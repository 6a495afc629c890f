#include "kernels/attention.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "base/function_ref.h"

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
constexpr float kLargestHalf = 65504;
constexpr size_t kMostScales = size_t{kLargestKvHead} / 16 * kPageRows;
constexpr hn::Rebind<int8_t, hn::ScalableTag<float>> kCodes;

HWY_INLINE Floats load_floats(const float* values) { return hn::LoadU(kF32, values); }
HWY_INLINE Floats load_floats(const hwy::float16_t* values) { return hn::PromoteTo(kF32, hn::LoadU(kF16, values)); }
HWY_INLINE Floats load_floats(const int8_t* codes) {
  return hn::ConvertTo(kF32, hn::PromoteTo(kI32, hn::LoadU(kCodes, codes)));
}

HWY_INLINE void store_floats(Floats values, float* out) { hn::StoreU(values, kF32, out); }
HWY_INLINE void store_floats(Floats values, hwy::float16_t* out) {
  const Floats largest = hn::Set(kF32, kLargestHalf);
  hn::StoreU(hn::DemoteTo(kF16, hn::Clamp(values, hn::Neg(largest), largest)), kF16, out);
}

HWY_INLINE void store_floats(Floats values, int8_t* out) {
  const Floats largest = hn::Set(kF32, 127);
  hn::StoreU(hn::DemoteTo(kCodes, hn::NearestInt(hn::Clamp(values, hn::Neg(largest), largest))), kCodes, out);
}

// Stores factor * values at every `stride`th element of `out`.
template <class Stored>
void scatter(const float* values, size_t count, float factor, std::byte* out, size_t stride) {
  auto* elements = reinterpret_cast<Stored*>(out);
  for (size_t i = 0; i < count; i += kLanes) {
    Stored converted[kLanes];
    store_floats(hn::Mul(hn::LoadU(kF32, values + i), hn::Set(kF32, factor)), stride == 1 ? elements + i : converted);
    for (size_t lane = 0; stride != 1 && lane < kLanes; ++lane) elements[(i + lane) * stride] = converted[lane];
  }
}

// One row's key or value in a page.
struct Slot {
  KvType type;
  size_t first;   // the offset of its first element
  size_t stride;  // in elements
  size_t first_scale;
};

Slot key_slot(const KvHead& head, uint32_t row) {
  return {head.types.keys, head.keys().at(0, row), kPageRows, head.key_scales().at(0, row)};
}

void store_slot(const KvHead& head, const Slot& slot, std::byte* page, const float* values) {
  std::byte* out = page + slot.first;
  if (slot.type == KvType::kF32) return scatter<float>(values, head.head_size, 1, out, slot.stride);
  if (slot.type == KvType::kF16) return scatter<hwy::float16_t>(values, head.head_size, 1, out, slot.stride);
  auto* scale = reinterpret_cast<hwy::float16_t*>(page + slot.first_scale);
  for (size_t start = 0; start < head.head_size; start += head.block(), scale += kPageRows) {
    Floats magnitudes = hn::Zero(kF32);
    for (size_t i = 0; i < head.block(); i += kLanes) {
      magnitudes = hn::Max(magnitudes, hn::Abs(hn::LoadU(kF32, values + start + i)));
    }
    *scale = hwy::F16FromF32(std::min(kLargestHalf, hn::ReduceMax(kF32, magnitudes) / 127));
    const float step = hwy::F32FromF16(*scale);
    scatter<int8_t>(values + start, head.block(), step > 0 ? 1 / step : 0, out + start * slot.stride, slot.stride);
  }
}

// A page's keys or values, as `depth` rows of `width` elements.
struct Matrix {
  KvType type;
  bool is_keys;
  const std::byte* elements;
  size_t depth, width;
  const float* scales;  // for q8_0, as [blocks][kPageRows]
  int block_bits;
  const std::byte* upcoming;  // what is read after it
};

// Ways to read a vector of a matrix.
template <class Type>
struct Plain {
  using Stored = Type;
  static HWY_INLINE Floats load(const Matrix& matrix, size_t row, size_t column) {
    return load_floats(reinterpret_cast<const Stored*>(matrix.elements) + row * matrix.width + column);
  }
};

struct KeyCodes {
  using Stored = int8_t;
  static HWY_INLINE Floats load(const Matrix& matrix, size_t row, size_t column) {
    const float* scales = matrix.scales + (row >> matrix.block_bits) * kPageRows + column;
    return hn::Mul(Plain<Stored>::load(matrix, row, column), hn::LoadU(kF32, scales));
  }
};

struct ValueCodes {
  using Stored = int8_t;
  static HWY_INLINE Floats load(const Matrix& matrix, size_t row, size_t column) {
    const float scale = matrix.scales[(column >> matrix.block_bits) * kPageRows + row];
    return hn::Mul(Plain<Stored>::load(matrix, row, column), hn::Set(kF32, scale));
  }
};

const float* widen_scales(Plane plane, const std::byte* page, const std::byte* next_page, float* out) {
  const auto* scales = reinterpret_cast<const hwy::float16_t*>(page + plane.offset);
  for (size_t i = 0; i < size_t{plane.lines} * kPageRows; i += kLanes) {
    prefetch_to_l2(next_page + plane.offset + i * plane.width);
    hn::StoreU(load_floats(scales + i), kF32, out + i);
  }
  return out;
}

// The running softmax of one query.
struct Softmax {
  PLIMSOLL_UNINITIALISED(Softmax);
  OrderedSum<float> weight_sums;
  float highest;
};

// out[q][column...] = out[q][column...] * keep[q] + sum over i of factors[q][i] * matrix[i][column...], for kVectors
// vectors of columns. Without `keep` the sum starts from zero.
template <size_t kQueries, size_t kVectors, class Reader>
HWY_INLINE void multiply_strip(const float* const* factors, const Matrix& matrix, size_t column, const float* keep,
                               float* const* out) {
  Floats sums[kQueries][kVectors];
  PLIMSOLL_UNROLL
  for (size_t q = 0; q < kQueries; ++q) {
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      sums[q][v] =
          keep ? hn::Mul(hn::LoadU(kF32, out[q] + column + v * kLanes), hn::Set(kF32, keep[q])) : hn::Zero(kF32);
    }
  }
  const auto* upcoming = reinterpret_cast<const typename Reader::Stored*>(matrix.upcoming) + column * matrix.depth;
  for (size_t i = 0; i < matrix.depth; ++i) {
    prefetch_to_l2(upcoming + i * kVectors * kLanes);
    Floats row[kVectors];
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kVectors; ++v) row[v] = Reader::load(matrix, i, column + v * kLanes);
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

template <size_t kQueries, class Reader>
HWY_NOINLINE void multiply_as(const float* const* factors, const Matrix matrix, const float* keep, float* const* out) {
  size_t column = 0;
  for (; column + 2 * kLanes <= matrix.width; column += 2 * kLanes) {
    multiply_strip<kQueries, 2, Reader>(factors, matrix, column, keep, out);
  }
  if (kLanes == 16 && column < matrix.width) multiply_strip<kQueries, 1, Reader>(factors, matrix, column, keep, out);
}

template <size_t kQueries>
void multiply(const float* const* factors, const Matrix& matrix, const float* keep, float* const* out) {
  if (matrix.type == KvType::kF16) return multiply_as<kQueries, Plain<hwy::float16_t>>(factors, matrix, keep, out);
  if (matrix.type == KvType::kF32) return multiply_as<kQueries, Plain<float>>(factors, matrix, keep, out);
  if (matrix.is_keys) return multiply_as<kQueries, KeyCodes>(factors, matrix, keep, out);
  multiply_as<kQueries, ValueCodes>(factors, matrix, keep, out);
}

struct Tile {
  const int32_t* positions;  // null with a window
  Matrix keys, values;
  int32_t first_row;
  int32_t window;
  float score_scale;
};

// For the distances from `nearest` on, which is that of the page's last row, and may be negative.
HWY_NOINLINE void find_biases(const Query& query, int32_t nearest, float (&biases)[kPageRows]) {
  const DistanceTable& table = *query.table;
  std::ranges::fill(biases, 0.0F);
  const int32_t end = std::min<int32_t>(kPageRows, static_cast<int32_t>(table.distances) - nearest);
  for (int32_t i = std::max(0, -nearest); i < end; i += kLanes) {
    const auto count = static_cast<size_t>(end - i);
    const float* column = table.values + nearest + i;
    Floats sum = hn::Zero(kF32);
    for (size_t c = 0; c < table.coefficients; ++c, column += table.distances) {
      sum = hn::MulAdd(hn::Set(kF32, query.coefficients[c]), hn::LoadN(kF32, column, count), sum);
    }
    hn::StoreN(sum, kF32, biases + i, count);
  }
}

// Turns one page's scores into weights, and returns the factor that earlier pages' results shrink by.
HWY_NOINLINE float weigh(float* scores, const Tile& tile, const Query& query, Softmax& softmax) {
  const int32_t end = static_cast<int32_t>(query.rows) - tile.first_row;
  Floats highest = hn::Set(kF32, softmax.highest);
  float biases[kPageRows];
  if (query.table != nullptr) find_biases(query, end - static_cast<int32_t>(kPageRows), biases);
  for (size_t i = 0; i < kPageRows; i += kLanes) {
    const auto unseen = tile.positions != nullptr
                            ? hn::Gt(hn::LoadU(kI32, tile.positions + i), hn::Set(kI32, query.position))
                            : hn::Lt(hn::Iota(kI32, i), hn::Set(kI32, end - tile.window));
    const auto hidden = hn::RebindMask(kF32, hn::Or(unseen, hn::Ge(hn::Iota(kI32, i), hn::Set(kI32, end))));
    Floats scaled = hn::Mul(hn::LoadU(kF32, scores + i), hn::Set(kF32, tile.score_scale));
    if (query.table != nullptr) {
      scaled = hn::Add(scaled, hn::Reverse(kF32, hn::LoadU(kF32, biases + kPageRows - kLanes - i)));
    }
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
  OrderedSum<float> weight_sums = softmax.weight_sums;
  for (Floats& part : weight_sums.parts) part = hn::Mul(part, keep);
  PLIMSOLL_UNROLL
  for (size_t i = 0; i < kPageRows; i += kLanes) {
    const Floats weight = weight_of(hn::LoadU(kF32, scores + i));
    hn::StoreU(weight, kF32, scores + i);
    weight_sums.at(i) = hn::Add(weight_sums.at(i), weight);
  }
  softmax.weight_sums = weight_sums;
  softmax.highest = hn::GetLane(highest);
  return hn::GetLane(keep);
}

template <size_t kQueries>
void attend_tile(const Tile& tile, std::span<const Query> queries, Softmax* softmaxes) {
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
    multiply<kQueries>(query_rows, tile.keys, nullptr, score_rows);
    for (size_t q = 0; q < kQueries; ++q) keep[q] = weigh(scores[q], tile, queries[q], softmaxes[q]);
    multiply<kQueries>(score_rows, tile.values, keep, out_rows);
  }
  if constexpr (kQueries > 1) attend_tile<kQueries / 2>(tile, queries, softmaxes);
}

}  // namespace

// `page_of` gives the page of a row. A `window` of 0 sees all rows.
void attend_simd(const KvHead& head, FunctionRef<const std::byte*(uint32_t)> page_of, uint32_t window,
                 float score_scale, std::span<const Query> queries) {
  const uint32_t rows = queries.back().rows;
  const uint32_t oldest = window == 0 ? 0 : queries.front().rows - std::min(window, queries.front().rows);
  Softmax softmaxes[kAttendMostQueries];
  for (size_t q = 0; q < queries.size(); ++q) {
    const float sink_weight = queries[q].sink > kLowestScore ? 1 : 0;
    softmaxes[q].weight_sums.at(0) = hn::LoadN(kF32, &sink_weight, 1);
    softmaxes[q].highest = std::max(queries[q].sink, kLowestScore);
    std::fill_n(queries[q].out, head.head_size, 0.0F);
  }
  const Plane keys = head.keys(), values = head.values();
  const Plane key_scales = head.key_scales(), value_scales = head.value_scales();
  const int block_bits = std::countr_zero(head.block());
  HWY_ALIGN float scales[2][kMostScales];
  for (uint32_t first_row = oldest / kPageRows * kPageRows; first_row < rows; first_row += kPageRows) {
    const size_t left = rows - first_row;
    const std::byte* page = page_of(first_row);
    const std::byte* next = left > kPageRows ? page_of(first_row + kPageRows) : page;
    const Tile tile{.positions = window == 0 ? reinterpret_cast<const int32_t*>(page) : nullptr,
                    .keys = {.type = head.types.keys,
                             .is_keys = true,
                             .elements = page + keys.offset,
                             .depth = head.head_size,
                             .width = kPageRows,
                             .scales = widen_scales(key_scales, page, next, scales[0]),
                             .block_bits = block_bits,
                             .upcoming = page + values.offset},
                    .values = {.type = head.types.values,
                               .is_keys = false,
                               .elements = page + values.offset,
                               .depth = std::min<size_t>(left, kPageRows),
                               .width = head.head_size,
                               .scales = widen_scales(value_scales, page, next, scales[1]),
                               .block_bits = block_bits,
                               .upcoming = next + keys.offset},
                    .first_row = static_cast<int32_t>(first_row),
                    .window = static_cast<int32_t>(window),
                    .score_scale = score_scale};
    attend_tile<kManyRegisters ? 8 : 4>(tile, queries, softmaxes);
  }
  for (size_t q = 0; q < queries.size(); ++q) {
    const Floats total = hn::Set(kF32, softmaxes[q].weight_sums.total());
    for (size_t i = 0; i < head.head_size; i += kLanes) {
      hn::StoreU(hn::Div(hn::LoadU(kF32, queries[q].out + i), total), kF32, queries[q].out + i);
    }
  }
}

void store_key_simd(const KvHead& head, std::byte* page, uint32_t row, const float* key) {
  store_slot(head, key_slot(head, row), page, key);
}

void store_value_simd(const KvHead& head, std::byte* page, uint32_t row, const float* value) {
  store_slot(head, {head.types.values, head.values().at(0, row), 1, head.value_scales().at(0, row)}, page, value);
}

void load_key_simd(const KvHead& head, const std::byte* page, uint32_t row, float* key) {
  const Slot slot = key_slot(head, row);
  const auto gather = [&]<class Stored>(const Stored* elements) HWY_ATTR {
    for (size_t i = 0; i < head.head_size; i += kLanes) {
      Stored gathered[kLanes];
      for (size_t lane = 0; lane < kLanes; ++lane) gathered[lane] = elements[(i + lane) * slot.stride];
      hn::StoreU(load_floats(gathered), kF32, key + i);
    }
  };
  if (slot.type == KvType::kF32) return gather(reinterpret_cast<const float*>(page + slot.first));
  if (slot.type == KvType::kF16) return gather(reinterpret_cast<const hwy::float16_t*>(page + slot.first));
  gather(reinterpret_cast<const int8_t*>(page + slot.first));
  const auto* scale = reinterpret_cast<const hwy::float16_t*>(page + slot.first_scale);
  for (size_t start = 0; start < head.head_size; start += head.block(), scale += kPageRows) {
    const float step = hwy::F32FromF16(*scale);
    for (size_t i = start; i < start + head.block(); ++i) key[i] *= step;
  }
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(store_key_simd);
HWY_EXPORT(store_value_simd);
HWY_EXPORT(load_key_simd);
HWY_EXPORT(attend_simd);

void store_key_and_value(const KvHead& head, std::byte* page, uint32_t row, const float* key, const float* value) {
  store_key(head, page, row, key);
  HWY_DYNAMIC_DISPATCH(store_value_simd)(head, page, row, value);
}

void store_key(const KvHead& head, std::byte* page, uint32_t row, const float* key) {
  HWY_DYNAMIC_DISPATCH(store_key_simd)(head, page, row, key);
}

void load_key(const KvHead& head, const std::byte* page, uint32_t row, float* key) {
  HWY_DYNAMIC_DISPATCH(load_key_simd)(head, page, row, key);
}

void attend(const KvHead& head, std::span<std::byte* const> pages, float score_scale, std::span<const Query> queries) {
  CHECK(queries.size() <= kAttendMostQueries && head.head_size <= kLargestKvHead);
  const auto page_of = [&](uint32_t row) -> const std::byte* { return pages[row / kPageRows]; };
  HWY_DYNAMIC_DISPATCH(attend_simd)(head, page_of, 0, score_scale, queries);
}

void attend_in_window(const KvHead& head, std::span<std::byte* const> ring, uint32_t window, float score_scale,
                      std::span<const Query> queries) {
  CHECK(queries.size() <= kAttendMostQueries && head.head_size <= kLargestKvHead && window > 0 && !ring.empty());
  const auto page_of = [&](uint32_t row) -> const std::byte* { return ring[row / kPageRows % ring.size()]; };
  HWY_DYNAMIC_DISPATCH(attend_simd)(head, page_of, window, score_scale, queries);
}

}  // namespace plimsoll
#endif

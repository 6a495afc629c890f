// Attention over paged keys and values, one page at a time with a running softmax.
//
// A page is the tile, so tiles start at fixed rows of a sequence, and a query's result does not depend on which other
// queries are computed with it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "plimsoll/kv_type.h"

namespace plimsoll {

inline constexpr uint32_t kPageRows = 64;
// The position of a row that holds nothing: later than any query, so none sees it.
inline constexpr int32_t kNoPosition = std::numeric_limits<int32_t>::max();

// A page starts with the position of each of its rows.
inline int32_t* page_positions(std::byte* page) { return reinterpret_cast<int32_t*>(page); }

inline constexpr uint32_t kLargestKvHead = 512;

// A stretch of a page that is laid out as [lines][kPageRows][width] bytes. Rows can be moved and saved by this alone.
struct Plane {
  size_t offset = 0;
  uint32_t lines = 0;
  uint32_t width = 0;

  size_t bytes() const { return size_t{lines} * kPageRows * width; }
  size_t end() const { return offset + bytes(); }
  size_t at(uint32_t line, uint32_t row) const { return offset + (size_t{line} * kPageRows + row) * width; }
};

// Where one KV head of one layer lies in every page: keys as [head_size][kPageRows], so that a vector spans rows, and
// then values as [kPageRows][head_size]. In q8_0 both are 8-bit codes, each followed by its f16 scales as
// [blocks][kPageRows].
struct KvHead {
  size_t offset = 0;
  uint32_t head_size = 0;  // a multiple of 16, up to kLargestKvHead
  KvTypes types;

  // How many values of a row share a q8_0 scale.
  uint32_t block() const { return head_size % 32 == 0 ? 32 : 16; }
  Plane keys() const { return {offset, head_size, element_bytes(types.keys)}; }
  Plane key_scales() const { return scales_after(keys(), types.keys); }
  Plane values() const { return {key_scales().end(), 1, head_size * element_bytes(types.values)}; }
  Plane value_scales() const { return scales_after(values(), types.values); }
  size_t bytes() const { return value_scales().end() - offset; }

 private:
  static uint32_t element_bytes(KvType type) { return type == KvType::kF32 ? 4 : type == KvType::kF16 ? 2 : 1; }
  Plane scales_after(Plane codes, KvType type) const {
    return {codes.end(), type == KvType::kQ8_0 ? head_size / block() : 0, 2};
  }
};

void store_key_and_value(const KvHead& head, std::byte* page, uint32_t row, const float* key, const float* value);
void store_key(const KvHead& head, std::byte* page, uint32_t row, const float* key);
void load_key(const KvHead& head, const std::byte* page, uint32_t row, float* key);

// What a score gains by the distance from the query's own row: the sum of coefficient * table[coefficient][distance].
struct DistanceTable {
  const float* values = nullptr;
  uint32_t coefficients = 0, distances = 0;
};

struct Query {
  const float* values;
  float* out;
  int32_t position;
  uint32_t rows;  // it sees those of the sequence's first `rows` rows whose position is not later than its own
  float sink = -std::numeric_limits<float>::infinity();  // a score that joins the softmax, and has no value
  const DistanceTable* table = nullptr;
  const float* coefficients = nullptr;  // with a table
};

// Queries are best passed in groups of this many, which then share each page while it is in the cache.
inline constexpr uint32_t kAttendMostQueries = 32;

// The queries belong to one sequence, and come in the order of its rows.
void attend(const KvHead& head, std::span<std::byte* const> pages, float score_scale, std::span<const Query> queries);

// The pages that a sliding window needs, for a page's worth of new rows to be stored before any of them attends.
constexpr uint32_t pages_in_window(uint32_t window) { return (window + 2 * kPageRows - 2) / kPageRows; }

// As attend(), but each query sees the last `window` of its rows, whatever their positions. Page `n` of the sequence is
// `ring[n % ring.size()]`.
void attend_in_window(const KvHead& head, std::span<std::byte* const> ring, uint32_t window, float score_scale,
                      std::span<const Query> queries);

}  // namespace plimsoll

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

// Where one KV head of one layer lies in every page: keys as [head_size][kPageRows], so that a vector spans rows, and
// then values as [kPageRows][head_size].
struct KvHead {
  size_t offset = 0;
  uint32_t head_size = 0;  // a multiple of 16
  KvTypes types;

  size_t bytes() const { return size_t{2} * kPageRows * head_size * (types.keys == KvType::kF16 ? 2 : 4); }
};

void store_key_and_value(const KvHead& head, std::byte* page, uint32_t row, const float* key, const float* value);

struct Query {
  const float* values;
  float* out;
  int32_t position;
  uint32_t rows;  // it sees those of the sequence's first `rows` rows whose position is not later than its own
};

// Queries are best passed in groups of this many, which then share each page while it is in the cache.
inline constexpr uint32_t kAttendMostQueries = 32;

// The queries belong to one sequence, and come in the order of its rows.
void attend(const KvHead& head, std::span<std::byte* const> pages, float score_scale, std::span<const Query> queries);

}  // namespace plimsoll

// Many heads against one key per row: attention over latent rows, and the indexer's scores.
//
// A vector spans heads, so a stored row is read once for kLatentHeads of them. No head's result depends on which
// others are computed with it.
#pragma once

#include <span>

#include "kernels/key_rows.h"

namespace plimsoll {

inline constexpr uint32_t kLatentHeads = 16;

// The stored rows of one kind that a token looks at.
struct SeenRows {
  const KeyRows& keys;
  std::span<std::byte* const> pages;  // with a window, a ring as in attend_in_window()
  int32_t position;
  uint32_t rows;                     // of tokens, as in Query; a row for a run is seen once the run is whole
  std::span<const uint32_t> chosen;  // the only stored rows to look at, in order; if empty, all
  // If above 1, `chosen` names runs of this many rows, and those after the last whole run are looked at too.
  uint32_t chosen_run = 1;
  const KeyRows* values = nullptr;  // optional: each row goes on with one of these

  uint32_t width() const { return keys.width() + (values != nullptr ? values->width() : 0); }
};

// Up to kLatentHeads heads of one token. Each meets the first `size` values of a row, and gets the weighted mean of the
// last `out_size`. `out` may overlap `values`.
struct LatentQuery {
  uint32_t heads;
  const float* values;
  uint32_t size;
  size_t stride;
  float* out;
  uint32_t out_size;
  size_t out_stride;
  const float* sinks = nullptr;  // optional, as in Query
};

// One softmax spans all the kinds, whose rows have one width.
void attend_latent(std::span<const SeenRows> kinds, float score_scale, const LatentQuery& query);

// All heads of one token.
struct IndexerQuery {
  static constexpr uint32_t kMostHeads = 128;
  static constexpr uint32_t kMostHeadSize = 256;
  static constexpr uint32_t kMostValues = 128 * 128;  // with the heads rounded up to kLatentHeads

  const float* values;   // keys.width() for each head
  const float* weights;  // one for each head; if null, ones
  uint32_t heads;
};

// scores[i] = the sum over heads of weight * max(0, query · the key of stored row first_row + i)
void score_rows(const KeyRows& keys, std::span<std::byte* const> pages, const IndexerQuery& query, uint32_t first_row,
                std::span<float> scores);

}  // namespace plimsoll

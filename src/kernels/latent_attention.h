// Many heads against one key per row: attention over latent rows, and the indexer's scores.
//
// A vector spans heads, so a stored row is read once for kLatentHeads of them. No head's result depends on which
// others are computed with it.
#pragma once

#include <span>

#include "kernels/key_rows.h"

namespace plimsoll {

inline constexpr uint32_t kLatentHeads = 16;

// Up to kLatentHeads heads of one token.
struct LatentQuery {
  float* values;  // keys.width() for each head; the plain ones are replaced by the weighted mean of the rows'
  uint32_t heads;
  int32_t position;
  uint32_t rows;                     // as in Query
  std::span<const uint32_t> chosen;  // the only rows to look at, in order; if empty, all
};

void attend_latent(const KeyRows& keys, std::span<std::byte* const> pages, float score_scale, const LatentQuery& query);

// All heads of one token.
struct IndexerQuery {
  static constexpr uint32_t kMostHeads = 128;
  static constexpr uint32_t kMostHeadSize = 128;

  const float* values;   // keys.width() for each head
  const float* weights;  // one for each head
  uint32_t heads;
};

// scores[i] = the sum over heads of weight * max(0, query · the key of row first_row + i)
void score_rows(const KeyRows& keys, std::span<std::byte* const> pages, const IndexerQuery& query, uint32_t first_row,
                std::span<float> scores);

}  // namespace plimsoll

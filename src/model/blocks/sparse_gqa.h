#pragma once

#include "model/blocks/gqa.h"

namespace plimsoll::modeling {

// Grouped-query attention in which a token sees only its best runs of tokens, and the unfinished run (Qwen Sparse
// Attention). An indexer scores each run by the mean of its keys. Keys and values are stored row by row.
struct SparseGqa {
  Gqa gqa;
  uint32_t run_tokens = 0, top_runs = 0;
  uint32_t run_rope = 0;  // the one that rotates by the first position of a run
  StoredMatrix index_query, index_query_norm;
  StoredMatrix index_key, index_key_norm;

  struct Scratch {
    Gqa::Scratch gqa;
    DeviceFloats index_queries, index_keys;
    DeviceIndices chosen;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
};

SparseGqa read_sparse_gqa(const Layer& layer, const GqaOptions& options, uint32_t rotated_size, uint32_t run_rope);

}  // namespace plimsoll::modeling

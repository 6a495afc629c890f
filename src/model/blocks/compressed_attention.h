#pragma once

#include <optional>
#include <vector>

#include "model/needs.h"
#include "model/reader/layer.h"
#include "model/step.h"

namespace plimsoll::modeling {

// DeepSeek V4's attention. One row for each token is both key and value for all heads. A token sees a window of those,
// and in most layers also rows that are pooled from runs of tokens: all of them, or the best by an indexer.
//
// The last values of a row rotate, so the result is rotated back by the query's position.
struct CompressedAttention {
  // Pools a run's rows under a softmax of `scores`. If `values` is twice as wide as `norm`, runs overlap.
  struct Compressor {
    uint32_t run = 0;
    uint32_t rope = 0;  // the one that rotates by the first position of a run
    StoredMatrix values, scores, position_bias, norm;
  };
  struct RowIndexer {
    Compressor keys;
    uint32_t top_k = 0;
    StoredMatrix query, head_weights;
  };

  uint32_t heads = 0, head_size = 0, window = 0;
  uint32_t rope = 0, rope_back = 0;
  StoredMatrix query_down, query_norm, query;
  StoredMatrix row, row_norm;
  StoredMatrix sinks;
  std::optional<Compressor> compressor;
  std::optional<RowIndexer> indexer;
  std::vector<StoredMatrix> output_down;  // each takes its share of the heads
  StoredMatrix output;

  struct Scratch {
    DeviceFloats compressed, queries, rows, low;
    DeviceFloats values, scores, pooled;  // of either compressor
    DeviceFloats index_queries, index_weights;
    DeviceIndices chosen;
  };

  void needs(Needs& needs) const;
  Scratch carve(ScratchArena& arena) const;
  Status run(const Step& step, const Scratch& scratch) const;
  void store(const Step& step, const Scratch& scratch) const;
};

// The runs that pair with an indexer and overlap, and those that do neither.
inline constexpr uint32_t kIndexedRun = 4, kLongRun = 128;

struct CompressedOptions {
  uint32_t run;  // one of the two, or 0 for only the window
  uint32_t rotated_size;
  uint32_t rope, rope_back, run_rope;
};

CompressedAttention read_compressed_attention(const Layer& layer, const CompressedOptions& options);

}  // namespace plimsoll::modeling

#pragma once

#include "base/thread_pool.h"
#include "compute/cpu/activations.h"
#include "kernels/latent_attention.h"
#include "store/pages.h"

namespace plimsoll {

// Where a row of the step lives in its sequence.
struct RowPlace {
  const PageTable* context;
  uint32_t row;
  int32_t position;
};

// For each row of a step: a count, and that many rows of its context in their order. A count of 0 stands for all.
struct ChosenRows {
  uint32_t* data = nullptr;
  size_t stride = 0;
  uint32_t top_k = 0;

  uint32_t& count(uint32_t row) const { return data[row * stride]; }
  std::span<uint32_t> operator[](uint32_t row) const { return {&count(row) + 1, count(row)}; }
};

// What the indexer asks of the context, for each row of a step.
struct IndexerQueries {
  HostRows values;
  HostRows weights;  // optional
  uint32_t heads = 0;
};

// Finds each token's best rows. The context is scored a window at a time and only the best so far are kept, so the
// scratch does not grow with it.
class RowSelector {
 public:
  static RowSelector carve(Arena& arena, uint32_t rows, uint32_t top_k);

  // Ties go to the lower position.
  void select(ThreadPool& pool, const KeyRows& keys, std::span<const RowPlace> places, const IndexerQueries& queries,
              const ChosenRows& chosen) const;

 private:
  static constexpr uint32_t kTokensAtOnce = 16;
  static constexpr uint32_t kWindowRows = 4096;

  struct Candidate {
    float score;
    int32_t position;
    uint32_t row;
  };

  void select_some(ThreadPool& pool, const KeyRows& keys, std::span<const RowPlace> places,
                   const IndexerQueries& queries, std::span<const uint32_t> tokens, const ChosenRows& chosen) const;
  uint32_t merge_window(const KeyRows& keys, const RowPlace& place, uint32_t first_row, uint32_t slot, uint32_t kept,
                        uint32_t top_k) const;
  Candidate* candidates_of(uint32_t slot) const { return candidates_ + size_t{slot} * (most_top_k_ + kWindowRows); }

  uint32_t most_top_k_ = 0;
  HostRows scores_;  // this and the next have a slot for each token in hand
  Candidate* candidates_ = nullptr;
};

}  // namespace plimsoll

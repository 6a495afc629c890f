#pragma once

#include "kernels/latent_attention.h"
#include "model/cpu/step.h"

namespace plimsoll {

// What the indexer asks of the context, for each row of a step.
struct IndexerQueries {
  Rows values, weights;
  uint32_t heads = 0;
};

// Finds each token's best rows. The context is scored a window at a time and only the best so far are kept, so the
// scratch does not grow with it.
class RowSelector {
 public:
  static RowSelector carve(Arena& arena, uint32_t rows, uint32_t top_k);

  // Whether the token has more rows before it than it may attend to.
  bool must_choose(const RowPlace& place) const { return top_k_ > 0 && place.row >= top_k_; }
  // Ties go to the lower position.
  void select(ThreadPool& pool, const KeyRows& keys, std::span<const RowPlace> places,
              const IndexerQueries& queries) const;
  // In the order of the context, and empty for a token that need not choose.
  std::span<const uint32_t> chosen(uint32_t row) const { return {chosen_ + size_t{row} * top_k_, counts_[row]}; }

 private:
  static constexpr uint32_t kTokensAtOnce = 16;
  static constexpr uint32_t kWindowRows = 4096;

  struct Candidate {
    float score;
    int32_t position;
    uint32_t row;
  };

  void select_some(ThreadPool& pool, const KeyRows& keys, std::span<const RowPlace> places,
                   const IndexerQueries& queries, std::span<const uint32_t> tokens) const;
  uint32_t merge_window(const RowPlace& place, uint32_t first_row, uint32_t slot, uint32_t kept) const;
  Candidate* candidates_of(uint32_t slot) const { return candidates_ + size_t{slot} * (top_k_ + kWindowRows); }

  uint32_t top_k_ = 0;
  uint32_t* chosen_ = nullptr;
  uint32_t* counts_ = nullptr;
  Rows scores_;  // this and the next have a slot for each token in hand
  Candidate* candidates_ = nullptr;
};

}  // namespace plimsoll

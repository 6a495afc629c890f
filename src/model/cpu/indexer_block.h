#pragma once

#include "model/cpu/row_selector.h"

namespace plimsoll {

// Sparse attention's indexer. Its input is step.normed, quantised for its key and its head weights.
class IndexerBlock {
 public:
  static IndexerBlock carve(Arena& arena, const MlaSpec& mla, uint32_t rows);

  void store(const Step& step, uint32_t layer, const IndexerSpec& indexer) const;
  void select(const Step& step, uint32_t layer, const IndexerSpec& indexer, const Activations& compressed) const;
  // Valid until the next select(), so that the layers above can share it.
  std::span<const uint32_t> chosen(uint32_t row) const { return selector_.chosen(row); }

 private:
  Rows keys_;
  IndexerQueries queries_;
  RowSelector selector_;
};

}  // namespace plimsoll

#pragma once

#include "base/arena.h"
#include "model/batch.h"
#include "model/spec.h"
#include "store/resident_weights.h"

namespace plimsoll {

// Looks up a batch's embeddings, from memory if the table is resident and else row by row from the idle disk.
class Embedder {
 public:
  static Embedder carve(Arena& arena, const ModelSpec& spec, uint32_t rows);

  // Writes spec.width floats for each row of the batch.
  Status embed(const ModelSpec& spec, const ResidentWeights& weights, Disk& disk, Batch batch, float* out) const;

 private:
  static constexpr uint32_t kRowsAtOnce = 32;

  Status read_rows(const StoredMatrix& table, Disk& disk, std::span<const Token> tokens, float* out) const;

  std::byte* landings_ = nullptr;
};

}  // namespace plimsoll

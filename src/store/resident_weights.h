#pragma once

#include <vector>

#include "base/arena.h"
#include "base/mapping.h"
#include "base/thread_pool.h"
#include "store/direct_read.h"
#include "store/disk_dispatcher.h"

namespace plimsoll {

struct MlpView {
  WeightView gate, up, down;
};

// Absent tensors and repeats are allowed, and cost nothing.
struct ResidentList {
  std::vector<StoredMatrix> matrices;
  std::vector<StoredMatrix> vectors;  // norms and biases, which are decoded to floats once
};

// The weights that stay in memory, found by their place on disk.
class ResidentWeights {
 public:
  static Bytes bytes_for(const ResidentList& list);
  static Result<ResidentWeights> load(const ResidentList& list, DiskDispatcher& disk, ReadProgress progress,
                                      ThreadPool* threads = nullptr);

  bool holds(const StoredMatrix& stored) const { return find(stored) != nullptr; }
  WeightView matrix(const StoredMatrix& stored) const;
  MlpView mlp(const StoredMlp& stored) const { return {matrix(stored.gate), matrix(stored.up), matrix(stored.down)}; }
  // Null for a vector that is not present.
  const float* floats(const StoredMatrix& stored) const;
  // What multiplies all values of a matrix, which is the `index`th of its stack.
  float factor(const StoredMatrix& stored, uint32_t index = 0) const {
    return stored.factor_count > 0 ? floats(stored.factors())[index] : 1;
  }

 private:
  struct Entry {
    StoredMatrix stored;
    bool is_vector = false;
    std::byte* read_buffer = nullptr;
    float* floats = nullptr;
  };

  static std::vector<Entry> carve(Arena& arena, const ResidentList& list);
  const Entry* find(const StoredMatrix& stored) const;

  Mapping memory_;
  std::vector<Entry> entries_;
};

}  // namespace plimsoll

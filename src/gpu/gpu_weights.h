#pragma once

#include "gpu/loader.h"
#include "store/resident_weights.h"

namespace plimsoll {

// The dense weights on the GPU, found by their place on disk.
class GpuWeights {
 public:
  static GpuWeights carve(Arena& arena, const ResidentList& list);

  // The vectors come from `host`, which has decoded them.
  Status load(Accelerator& gpu, Loader& loader, const ResidentWeights& host) const;

  WeightView matrix(const StoredMatrix& stored) const;
  MlpView mlp(const StoredMlp& stored) const { return {matrix(stored.gate), matrix(stored.up), matrix(stored.down)}; }
  // Null for a vector that is not present.
  const float* floats(const StoredMatrix& stored) const;

 private:
  struct Entry {
    StoredMatrix stored;
    std::byte* data = nullptr;
  };

  static std::vector<Entry> distinct(const std::vector<StoredMatrix>& tensors);
  static const std::byte* find(const std::vector<Entry>& entries, const StoredMatrix& stored);

  std::vector<Entry> matrices_, vectors_;
};

}  // namespace plimsoll

#pragma once

#include "compute/vulkan/command_stream.h"
#include "store/resident_weights.h"

namespace plimsoll {

// The dense weights on a GPU. The host has no copy of these matrices, but does of the vectors.
class GpuWeights {
 public:
  // A matrix that passes the largest allocation is split into bands of rows.
  struct Band {
    StoredMatrix whole;
    uint32_t first_row, rows;
    uint64_t address;

    StoredMatrix stored() const { return whole.slice(first_row, rows); }
  };

  static Bytes bytes_for(const ResidentList& list, Bytes largest);

  // Where the GPU cannot use what is read in place, it passes through a buffer of `staging`.
  Status load(const ResidentList& list, const ResidentWeights& host, GpuMemory& memory, Bytes staging,
              CommandStream& stream, DiskDispatcher& disk, ReadProgress progress);

  // Empty, or 0, for what is not here.
  std::span<const Band> bands_of(const StoredMatrix& matrix) const { return find(matrices_, matrix); }
  uint64_t vector(const StoredMatrix& stored) const;

 private:
  static std::span<const Band> find(std::span<const Band> bands, const StoredMatrix& whole);

  std::vector<Band> matrices_, vectors_;
};

}  // namespace plimsoll

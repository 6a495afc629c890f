#pragma once

#include "gpu/gpu_step.h"

namespace plimsoll {

// An expert in the host's cache that the GPU is to compute.
struct Shipment {
  const StoredMlp* stored = nullptr;
  MlpJob job;                 // with the host's weights
  std::byte* slot = nullptr;  // where the GPU will keep it, if it will
};

// Takes experts to the GPU through pinned buffers, which take turns: while the host fills one, the last is on its way
// and the GPU computes the one before. Experts that the GPU does not keep pass through a transit buffer there.
class ExpertStream {
 public:
  static Bytes pinned_bytes(const ExpertSet& set) { return std::max(turn_bytes(set), MiB(2)) * Accelerator::kMarks; }
  static Bytes transit_bytes(const ExpertSet& set) { return turn_bytes(set) * Accelerator::kMarks; }

  ExpertStream(const ExpertSet& set, std::byte* pinned, std::byte* transit)
      : turn_bytes_(turn_bytes(set).count()), pinned_(pinned), transit_(transit) {}

  // Queues the work of one wave. The host's copies may go as soon as this returns.
  Status run(const GpuStep& step, const GpuMlpBlock& mlp, std::span<const Shipment> shipments);

 private:
  static Bytes turn_bytes(const ExpertSet& set);
  Status take_turn(const GpuStep& step, const GpuMlpBlock& mlp, std::span<const Shipment> shipments);

  size_t turn_bytes_;
  std::byte *pinned_, *transit_;
  uint32_t turn_ = 0;
};

}  // namespace plimsoll

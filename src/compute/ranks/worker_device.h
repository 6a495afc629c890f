#pragma once

#include "compute/cpu/cpu_device.h"
#include "compute/ranks/exchange.h"

namespace plimsoll {

// Computes experts for rank 0. It keeps nothing between requests but its cache of them.
class WorkerDevice final : public CpuDevice {
 public:
  // For each sublayer of the trunk; null where it has none.
  using Layers = std::vector<const Experts*>;

  static Bytes bytes_for(const Exchange& exchange, const Layers& layers);

  WorkerDevice(Exchange exchange, Layers layers, const ResidentWeights& weights, DenseCache& dense,
               ExpertCache& experts, DiskDispatcher& disk, ThreadPool& pool)
      : CpuDevice(weights, dense, experts, disk, pool), exchange_(std::move(exchange)), layers_(std::move(layers)) {}

  Status allocate();
  std::span<std::byte> inbox() const { return inbox_.bytes(); }
  Result<std::span<const std::byte>> answer(size_t request_bytes);

 private:
  static ScratchShape shape_for(const Exchange& exchange, const Layers& layers);

  Exchange exchange_;
  Layers layers_;
  Mapping inbox_, outbox_;
  std::vector<ExpertDemand> demands_;
};

}  // namespace plimsoll

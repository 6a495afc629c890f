#pragma once

#include "gpu/expert_slots.h"
#include "gpu/expert_stream.h"
#include "model/routing.h"

namespace plimsoll {

// Dense and mixture-of-experts feed-forward layers. The host chooses the routes. Experts that the GPU lacks are
// streamed to it in a long step, and in a short one are computed by the CPU while the GPU does the others.
class GpuFeedForward {
 public:
  // An expert with few rows takes the CPU no longer than it takes to copy.
  static constexpr uint32_t kMostSharedRows = 32;

  static GpuFeedForward carve(Arenas arenas, const ModelSpec& spec, const Placement& placement, uint32_t rows);

  void run_dense(const GpuStep& step, uint32_t layer) const;
  Status run_routed(const GpuStep& step, uint32_t layer, ExpertSlots& slots, ExpertStream& stream);

 private:
  struct RoutedLayer {
    const GpuStep& step;
    uint32_t index;
    const MoeSpec& moe;
    ExpertSlots& slots;
    bool shared_with_cpu;
  };

  void run_mlp(const GpuStep& step, const StoredMlp& mlp) const;
  Result<std::span<const ExpertDemand>> route(const RoutedLayer& layer);
  void upload_routes(const RoutedLayer& layer) const;
  size_t demand_missing(const RoutedLayer& layer, std::span<const ExpertDemand> demands) const;
  void foresee_next_layer(const RoutedLayer& layer) const;
  Status fetch_inputs(const RoutedLayer& layer) const;
  void run_held(const RoutedLayer& layer, std::span<const ExpertDemand> demands) const;
  Status run_wave(const RoutedLayer& layer, std::span<const ReadyExpert> wave, ExpertStream& stream) const;
  MlpJob gpu_job(uint32_t expert, const MlpView& weights) const;

  GpuMlpBlock dense_, routed_;
  Rows router_logits_, results_;  // results by slot
  uint32_t* slot_rows_ = nullptr;
  Term* terms_ = nullptr;

  MlpBlock host_routed_;
  Rows host_router_logits_, host_results_;
  RouteTable routes_;
  Term* host_terms_ = nullptr;
  ExpertDemand* missing_ = nullptr;
  uint32_t* foreseen_ = nullptr;
};

}  // namespace plimsoll

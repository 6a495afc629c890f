#include "gpu/gpu_feed_forward.h"

#include <algorithm>
#include <array>

namespace plimsoll {

GpuFeedForward GpuFeedForward::carve(Arenas arenas, const ModelSpec& spec, const Placement& placement, uint32_t rows) {
  uint32_t dense_width = 0, expert_width = 0, experts = 0, used = 0;
  for (uint32_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (!placement.has_feed_forward(layer)) continue;
    if (const auto* dense = std::get_if<DenseSpec>(&spec.layers[layer].feed_forward)) {
      dense_width = std::max(dense_width, dense->mlp.gate.rows);
      continue;
    }
    const auto& moe = std::get<MoeSpec>(spec.layers[layer].feed_forward);
    if (moe.shared) dense_width = std::max(dense_width, moe.shared->gate.rows);
    expert_width = std::max(expert_width, moe.experts.front().gate.rows);
    experts = std::max(experts, moe.router.rows);
    used = std::max(used, moe.experts_used);
  }
  GpuFeedForward block;
  block.dense_ = GpuMlpBlock::carve(arenas.gpu, rows, dense_width);
  block.routed_ = GpuMlpBlock::carve(arenas.gpu, rows * std::min<uint64_t>(used, GpuMlpBlock::kMostJobs), expert_width);
  block.router_logits_ = Rows::carve(arenas.gpu, rows, experts);
  block.results_ = Rows::carve(arenas.gpu, uint64_t{rows} * used, spec.width);
  block.slot_rows_ = arenas.gpu.take<uint32_t>(rows, used);
  block.terms_ = arenas.gpu.take<Term>(rows, used);

  const uint64_t shared_routes = uint64_t{kMostSharedRows} * used;
  block.host_routed_ = MlpBlock::carve(arenas.host, shared_routes, expert_width);
  block.host_results_ = Rows::carve(arenas.host, shared_routes, spec.width);
  block.host_router_logits_ = Rows::carve(arenas.host, kMostGpuRows, experts);
  block.routes_ = RouteTable::carve(arenas.host, kMostGpuRows, experts, used);
  block.host_terms_ = arenas.host.take<Term>(kMostGpuRows, used);
  block.missing_ = arenas.host.take<ExpertDemand>(experts);
  block.foreseen_ = arenas.host.take<uint32_t>(experts);
  return block;
}

void GpuFeedForward::run_dense(const GpuStep& step, uint32_t layer) const {
  const LayerSpec& spec = step.host.spec.layers[layer];
  const StoredMlp& mlp = std::get<DenseSpec>(spec.feed_forward).mlp;
  step.normalize(spec.feed_forward_norm, {mlp.gate.type, mlp.up.type});
  run_mlp(step, mlp);
  step.add_to_residual({.base = step.branch});
}

Status GpuFeedForward::run_routed(const GpuStep& step, uint32_t index, ExpertSlots& slots, ExpertStream& stream) {
  const auto& moe = std::get<MoeSpec>(step.host.spec.layers[index].feed_forward);
  const RoutedLayer layer{step, index, moe, slots, step.host.rows <= kMostSharedRows};
  TRY_ASSIGN(const auto demands, route(layer));
  const size_t missing = demand_missing(layer, demands);
  foresee_next_layer(layer);
  if (missing > 0 && layer.shared_with_cpu) TRY(fetch_inputs(layer));

  upload_routes(layer);
  if (moe.shared) run_mlp(step, *moe.shared);
  run_held(layer, demands);
  while (true) {
    TRY_ASSIGN(const auto wave, step.host.experts.next_wave());
    if (wave.empty()) break;
    TRY(run_wave(layer, wave, stream));
  }
  step.add_to_residual({.base = moe.shared ? step.branch : Rows(),
                        .term_rows = results_,
                        .terms = terms_,
                        .terms_per_row = moe.experts_used});
  return {};
}

void GpuFeedForward::run_mlp(const GpuStep& step, const StoredMlp& mlp) const {
  const MlpJob job{.weights = step.weights.mlp(mlp), .count = step.host.rows, .out = step.branch};
  dense_.run(step, {&job, 1});
}

// The download also waits for every earlier layer, whose experts' slots may then be reused.
Result<std::span<const ExpertDemand>> GpuFeedForward::route(const RoutedLayer& layer) {
  const GpuStep& step = layer.step;
  const MoeSpec& moe = layer.moe;
  const StoredMlp &expert = moe.experts.front(), &shared = moe.shared ? *moe.shared : expert;
  step.normalize(step.host.spec.layers[layer.index].feed_forward_norm,
                 {moe.router.type, expert.gate.type, expert.up.type, shared.gate.type, shared.up.type});
  step.multiply({step.product(moe.router, step.normed, router_logits_)});
  step.host.experts.poll();
  TRY(step.gpu.download(host_router_logits_.data, router_logits_.data,
                        step.host.rows * router_logits_.stride * sizeof(float)));
  const float* bias = step.host.weights.floats(moe.choice_bias);
  step.host.pool.for_each(step.host.rows, [&](uint32_t row) {
    choose_experts(moe, host_router_logits_[row], bias, routes_.routes_of(row, moe));
  });
  return routes_.group(moe, step.host.rows);
}

void GpuFeedForward::upload_routes(const RoutedLayer& layer) const {
  const std::span routes(routes_.routes_of(0, layer.moe), size_t{layer.step.host.rows} * layer.moe.experts_used);
  std::ranges::transform(routes, host_terms_,
                         [&](const Route& route) { return Term{routes_.slot_of(route), route.weight}; });
  layer.step.gpu.upload(terms_, host_terms_, routes.size() * sizeof(Term));
  layer.step.gpu.upload(slot_rows_, routes_.rows_of(0).data(), routes.size() * sizeof(uint32_t));
}

size_t GpuFeedForward::demand_missing(const RoutedLayer& layer, std::span<const ExpertDemand> demands) const {
  size_t missing = 0;
  for (const ExpertDemand& demand : demands) {
    layer.slots.count_uses(layer.index, demand.expert, static_cast<uint32_t>(routes_.rows_of(demand.expert).size()));
    if (layer.slots.find(layer.index, demand.expert) == nullptr) missing_[missing++] = demand;
  }
  layer.step.host.experts.demand(layer.index, {missing_, missing});
  layer.step.host.experts.count_hits_elsewhere(demands.size() - missing);
  return missing;
}

// A step with many rows uses nearly every expert, so the disk need not wait for the next layer's router.
void GpuFeedForward::foresee_next_layer(const RoutedLayer& layer) const {
  constexpr uint64_t kRoutesPerExpertToReadAll = 16;
  const Step& host = layer.step.host;
  const uint32_t next = layer.index + 1, experts = layer.slots.experts_in(next);
  if (experts == 0 || uint64_t{host.rows} * layer.moe.experts_used < kRoutesPerExpertToReadAll * experts) return;
  size_t count = 0;
  for (uint32_t expert = 0; expert < experts; ++expert) {
    if (layer.slots.find(next, expert) == nullptr) foreseen_[count++] = expert;
  }
  host.experts.foresee(next, {foreseen_, count});
}

Status GpuFeedForward::fetch_inputs(const RoutedLayer& layer) const {
  const Step& host = layer.step.host;
  const Rows& normed = layer.step.normed.floats();
  CHECK(normed.stride == host.normed.floats().stride);
  TRY(layer.step.gpu.download(host.normed[0], normed.data, host.rows * normed.stride * sizeof(float)));
  const StoredMlp& expert = layer.moe.experts.front();
  for (uint32_t row = 0; row < host.rows; ++row) {
    host.normed.quantize(row, host.spec.width, {expert.gate.type, expert.up.type});
  }
  return {};
}

void GpuFeedForward::run_held(const RoutedLayer& layer, std::span<const ExpertDemand> demands) const {
  std::array<MlpJob, GpuMlpBlock::kMostJobs> jobs;
  size_t count = 0;
  for (const ExpertDemand& demand : demands) {
    const std::byte* held = layer.slots.find(layer.index, demand.expert);
    if (held == nullptr) continue;
    jobs[count++] = gpu_job(demand.expert, packed_view(layer.moe.experts[demand.expert], held));
    if (count == jobs.size()) routed_.run(layer.step, std::span(jobs).first(std::exchange(count, 0)));
  }
  routed_.run(layer.step, std::span(jobs).first(count));
}

Status GpuFeedForward::run_wave(const RoutedLayer& layer, std::span<const ReadyExpert> wave,
                                ExpertStream& stream) const {
  const Step& host = layer.step.host;
  std::array<Shipment, ExpertCache::kWaveExperts> shipments;
  std::array<MlpJob, ExpertCache::kWaveExperts> cpu_jobs;
  size_t shipped = 0, kept = 0;
  for (const auto& [expert, weights] : wave) {
    std::byte* slot = layer.slots.admit(layer.index, expert, !layer.shared_with_cpu);
    if (slot != nullptr) host.experts.evict_first(layer.index, expert);
    if (slot != nullptr || !layer.shared_with_cpu) {
      shipments[shipped++] = {&layer.moe.experts[expert], gpu_job(expert, weights), slot};
    } else {
      const auto rows = routes_.rows_of(expert);
      cpu_jobs[kept++] = {weights, rows, static_cast<uint32_t>(rows.size()),
                          host_results_.from(routes_.first_slot(expert))};
    }
  }
  TRY(stream.run(layer.step, routed_, std::span(shipments).first(shipped)));
  host_routed_.run(host.pool, host.normed, std::span(cpu_jobs).first(kept));
  for (const MlpJob& job : std::span(cpu_jobs).first(kept)) {
    layer.step.gpu.upload(results_.data + (job.out.data - host_results_.data), job.out.data,
                          job.count * results_.stride * sizeof(float));
  }
  return {};
}

MlpJob GpuFeedForward::gpu_job(uint32_t expert, const MlpView& weights) const {
  const uint32_t first = routes_.first_slot(expert), count = static_cast<uint32_t>(routes_.rows_of(expert).size());
  return {weights, {slot_rows_ + first, count}, count, results_.from(first)};
}

}  // namespace plimsoll

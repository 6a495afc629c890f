#include "model/cpu/feed_forward_block.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/profile.h"
#include "kernels/vector_ops.h"
#include "model/cpu/products.h"

namespace plimsoll {
namespace {

// A step with this many routes uses nearly every expert, so the disk need not wait for the next layer's router.
constexpr uint64_t kRoutesPerExpertToReadAll = 16;

}  // namespace

FeedForwardBlock FeedForwardBlock::carve(Arena& arena, const ModelSpec& spec, uint32_t rows) {
  uint32_t dense_width = 0, expert_width = 0, experts = 0, experts_used = 0;
  for (uint32_t index = 0; index < spec.layer_count(); ++index) {
    const LayerSpec& layer = spec.layer(index);
    if (const auto* dense = std::get_if<DenseSpec>(&layer.feed_forward)) {
      dense_width = std::max(dense_width, dense->mlp.gate.rows);
      continue;
    }
    const auto& moe = std::get<MoeSpec>(layer.feed_forward);
    if (moe.shared) dense_width = std::max(dense_width, moe.shared->gate.rows);
    expert_width = std::max(expert_width, moe.experts.front().gate.rows);
    experts = std::max(experts, moe.router.rows);
    experts_used = std::max(experts_used, moe.experts_used);
  }
  FeedForwardBlock block;
  block.dense_ = MlpBlock::carve(arena, rows, dense_width);
  block.routed_ = MlpBlock::carve(arena, rows * std::min<uint64_t>(experts_used, MlpBlock::kMostJobs), expert_width);
  block.router_logits_ = Rows::carve(arena, rows, experts);
  block.routes_ = RouteTable::carve(arena, rows, experts, experts_used);
  block.expert_results_ = Rows::carve(arena, uint64_t{rows} * experts_used, spec.width);
  block.foreseen_ = arena.take<uint32_t>(experts);
  return block;
}

void FeedForwardBlock::run_dense(const Step& step, uint32_t layer) const {
  const LayerSpec& spec = step.spec.layer(layer);
  const StoredMlp& mlp = std::get<DenseSpec>(spec.feed_forward).mlp;
  step.normalize(spec.feed_forward_norm, {mlp.gate.type, mlp.up.type});
  run_mlp(step, mlp);
  step.add_branch();
}

Status FeedForwardBlock::run_routed(const Step& step, uint32_t layer) {
  const LayerSpec& spec = step.spec.layer(layer);
  const auto& moe = std::get<MoeSpec>(spec.feed_forward);
  const StoredMlp &expert = moe.experts.front(), &shared = moe.shared ? *moe.shared : expert;
  step.normalize(spec.feed_forward_norm,
                 {moe.router.type, expert.gate.type, expert.up.type, shared.gate.type, shared.up.type});

  multiply_all(step.pool,
               {{step.weights.matrix(moe.router), step.normed.input(moe.router.type, step.rows), router_logits_}});
  const float* bias = step.weights.floats(moe.choice_bias);
  step.pool.for_each(
      step.rows, [&](uint32_t row) { choose_experts(moe, router_logits_[row], bias, routes_.routes_of(row, moe)); });
  step.experts.demand(layer, routes_.group(moe, step.rows));
  foresee_next_layer(step, layer);

  if (moe.shared) run_mlp(step, *moe.shared);
  TRY(run_experts(step));

  step.pool.for_each(step.rows, [&](uint32_t row) {
    if (!moe.shared) std::fill_n(step.branch[row], step.spec.width, 0.0F);
    for (const Route& route : std::span(routes_.routes_of(row, moe), moe.experts_used)) {
      add_scaled(expert_results_[routes_.slot_of(route)], route.weight, step.spec.width, step.branch[row]);
    }
    add_scaled(step.branch[row], step.spec.residual_scale, step.spec.width, step.residual[row]);
  });
  return {};
}

void FeedForwardBlock::run_mlp(const Step& step, const StoredMlp& mlp) const {
  const MlpJob job{.weights = step.weights.mlp(mlp), .count = step.rows, .out = step.branch};
  dense_.run(step.pool, step.normed, {&job, 1});
}

void FeedForwardBlock::foresee_next_layer(const Step& step, uint32_t layer) const {
  if (layer + 1 >= step.spec.layers.size() || step.experts.holds_all()) return;
  const auto* next = std::get_if<MoeSpec>(&step.spec.layers[layer + 1].feed_forward);
  if (next == nullptr || uint64_t{step.rows} * next->experts_used < kRoutesPerExpertToReadAll * next->experts.size())
    return;
  const std::span all(foreseen_, next->experts.size());
  std::iota(all.begin(), all.end(), 0);
  step.experts.foresee(layer + 1, all);
}

Status FeedForwardBlock::run_experts(const Step& step) const {
  const Profile::Scope computing(Activity::kExperts);
  const auto next_wave = [&] {
    const Profile::Scope waiting(Activity::kDiskWait);
    return step.experts.next_wave();
  };
  while (true) {
    TRY_ASSIGN(const std::span<const ReadyExpert> wave, next_wave());
    if (wave.empty()) return {};
    std::array<MlpJob, MlpBlock::kMostJobs> jobs;
    for (size_t i = 0; i < wave.size(); ++i) {
      const auto rows = routes_.rows_of(wave[i].expert);
      jobs[i] = {wave[i].weights, rows, static_cast<uint32_t>(rows.size()),
                 expert_results_.from(routes_.first_slot(wave[i].expert))};
    }
    routed_.run(step.pool, step.normed, std::span(jobs).first(wave.size()));
  }
}

}  // namespace plimsoll

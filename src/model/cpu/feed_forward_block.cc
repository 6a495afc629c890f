#include "model/cpu/feed_forward_block.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/profile.h"
#include "kernels/activations.h"
#include "kernels/vector_ops.h"
#include "model/cpu/products.h"

namespace plimsoll {
namespace {

// A step with this many routes uses nearly every expert, so the disk need not wait for the next layer's router.
constexpr uint64_t kRoutesPerExpertToReadAll = 16;
// Wider guesses measure slower: the wrong ones hold up the reads that follow.
constexpr uint32_t kMostRowsToGuess = 8, kTrustedRanks = 4, kMostGuesses = 2;

void add_clamping(const ResidentWeights& weights, const ClampedExperts& clamped, size_t expert, MlpJob& job) {
  const auto row_of = [&](const StoredMatrix& biases) { return weights.floats(biases) + expert * biases.columns; };
  job.clamped = &clamped;
  job.gate_bias = row_of(clamped.gate_bias);
  job.up_bias = clamped.interleaved ? job.gate_bias + job.weights.gate.rows : row_of(clamped.up_bias);
}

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
    experts = std::max(experts, choices_of(moe));
    experts_used = std::max(experts_used, moe.experts_used);
  }
  FeedForwardBlock block;
  block.dense_ = MlpBlock::carve(arena, rows, dense_width);
  block.routed_ = MlpBlock::carve(arena, rows * std::min<uint64_t>(experts_used, MlpBlock::kMostJobs), expert_width);
  block.router_ = RouterBlock::carve(arena, spec, rows);
  block.routes_ = RouteTable::carve(arena, rows, experts, experts_used);
  block.shared_gates_ = arena.take<float>(rows);
  block.expert_results_ = Rows::carve(arena, uint64_t{rows} * experts_used, spec.width);
  block.foreseen_ = arena.take<uint32_t>(experts);
  return block;
}

// Attention changes the state little, so the router's best choices for the state before it are mostly right.
void FeedForwardBlock::guess_experts(const Step& step, uint32_t layer) {
  const LayerSpec& spec = step.spec.layer(layer);
  const auto* moe = std::get_if<MoeSpec>(&spec.feed_forward);
  if (moe == nullptr || moe->router_net || step.rows > kMostRowsToGuess || step.experts.holds_all()) return;
  if (!step.weights.holds(moe->router)) return;  // a GPU has it
  step.normalize(spec.feed_forward_norm, {moe->router.type});
  router_.run(step, *moe);
  for (uint32_t row = 0; row < step.rows; ++row) {
    Route* routes = routes_.routes_of(row, *moe);
    choose_experts(*moe, router_.logits(row), step.weights.floats(moe->choice_bias), routes);
    std::ranges::sort(routes, routes + moe->experts_used, std::greater(), &Route::weight);
  }
  size_t count = 0;
  for (uint32_t rank = 0; rank < std::min(kTrustedRanks, moe->experts_used); ++rank) {
    for (uint32_t row = 0; row < step.rows && count < kMostGuesses; ++row) {
      const uint32_t expert = routes_.routes_of(row, *moe)[rank].expert;
      if (!step.experts.holds(layer, expert) && std::count(foreseen_, foreseen_ + count, expert) == 0)
        foreseen_[count++] = expert;
    }
  }
  step.experts.foresee(layer, {foreseen_, count});
}

void FeedForwardBlock::run_dense(const Step& step, uint32_t layer) const {
  const LayerSpec& spec = step.spec.layer(layer);
  const StoredMlp& mlp = std::get<DenseSpec>(spec.feed_forward).mlp;
  step.normalize(spec.feed_forward_norm, {mlp.gate.type, mlp.up.type});
  run_mlp(step, mlp);
  step.add_branch(spec.feed_forward_join);
}

Status FeedForwardBlock::run_routed(const Step& step, uint32_t layer) {
  const LayerSpec& spec = step.spec.layer(layer);
  const auto& moe = std::get<MoeSpec>(spec.feed_forward);
  const StoredMlp &expert = moe.experts.front(), &shared = moe.shared ? *moe.shared : expert;
  step.normalize(spec.feed_forward_norm, {moe.router.type, expert.gate.type, expert.up.type, shared.gate.type,
                                          shared.up.type, moe.shared_gate.type});

  router_.run(step, moe);
  const float* bias = step.weights.floats(moe.choice_bias);
  step.pool.for_each(
      step.rows, [&](uint32_t row) { choose_experts(moe, router_.logits(row), bias, routes_.routes_of(row, moe)); });
  step.experts.demand(layer, routes_.group(moe, step.rows));
  foresee_next_layer(step, layer);

  if (moe.shared) run_mlp(step, *moe.shared);
  if (moe.shared_gate.present()) {
    multiply_all(step.pool, {step.product(moe.shared_gate, step.normed, {shared_gates_, 1})});
  }
  TRY(run_experts(step, moe));

  step.pool.for_each(step.rows, [&](uint32_t row) {
    sum_experts(step, moe, row);
    step.add_branch_row(spec.feed_forward_join, row);
  });
  return {};
}

void FeedForwardBlock::sum_experts(const Step& step, const MoeSpec& moe, uint32_t row) const {
  const uint32_t width = step.spec.width;
  float* sum = step.branch[row];
  if (!moe.shared) std::fill_n(sum, width, 0.0F);
  if (moe.shared_gate.present()) multiply_by(1 / (1 + std::exp(-shared_gates_[row])), sum, width);
  const float* biases = moe.clamped ? step.weights.floats(moe.clamped->down_bias) : nullptr;
  for (const Route& route : std::span(routes_.routes_of(row, moe), moe.experts_used)) {
    if (route.expert == moe.experts.size()) continue;
    add_scaled(expert_results_[routes_.slot_of(route)], route.weight, width, sum);
    if (biases != nullptr) add_scaled(biases + size_t{route.expert} * width, route.weight, width, sum);
  }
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

Status FeedForwardBlock::run_experts(const Step& step, const MoeSpec& moe) const {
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
      if (moe.clamped) add_clamping(step.weights, *moe.clamped, wave[i].expert, jobs[i]);
    }
    routed_.run(step.pool, step.normed, std::span(jobs).first(wave.size()));
  }
}

}  // namespace plimsoll

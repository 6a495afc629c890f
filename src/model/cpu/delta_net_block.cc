#include "model/cpu/delta_net_block.h"

#include <algorithm>
#include <cmath>

#include "kernels/activations.h"
#include "kernels/recurrence.h"
#include "kernels/vector_ops.h"
#include "model/carried_state.h"

namespace plimsoll {
namespace {

constexpr float kLengthEpsilon = 1e-6F;
constexpr float kLowestExponent = -60;  // less would leave nothing that matters, and bring slow subnormal products

float softplus(float value) { return value > 20 ? value : std::log1p(std::exp(value)); }

}  // namespace

DeltaNetBlock DeltaNetBlock::carve(Arena& arena, const ModelSpec& spec, uint32_t rows) {
  uint32_t input_width = 0, value_width = 0, heads = 0;
  for (const LayerSpec& layer : spec.layers) {
    if (const auto* net = std::get_if<DeltaNetSpec>(&layer.attention)) {
      input_width = std::max(input_width, net->input.rows);
      value_width = std::max(value_width, net->gate.rows);
      heads = std::max(heads, net->value_heads);
    }
  }
  DeltaNetBlock block;
  if (heads == 0) return block;
  block.inputs_ = Rows::carve(arena, rows, input_width);
  block.decays_ = Rows::carve(arena, rows, heads);
  block.strengths_ = Rows::carve(arena, rows, heads);
  block.results_ = Rows::carve(arena, rows, value_width);
  block.gated_ = Activations::carve(arena, rows, value_width);
  return block;
}

void DeltaNetBlock::run(const Step& step, uint32_t layer, const DeltaNetSpec& net) const {
  const LayerSpec& spec = step.spec.layer(layer);
  step.normalize(spec.attention_norm, {net.input.type, net.gate.type, net.strength.type, net.step.type});
  multiply_all(step.pool,
               {step.product(net.input, step.normed, inputs_), step.product(net.gate, step.normed, gated_.floats()),
                step.product(net.strength, step.normed, strengths_), step.product(net.step, step.normed, decays_)});
  step.experts.poll();
  step.for_each_run(2 * net.key_heads + net.value_heads,
                    [&](const Run& run, uint32_t head) { prepare_head(step, layer, net, run, head); });
  step.for_each_run(net.value_heads, [&](const Run& run, uint32_t head) {
    prepare_gates(step, net, run, head);
    advance_head(step, layer, net, run, head);
  });
  step.experts.poll();

  const float* gains = step.weights.floats(net.norm);
  step.pool.for_each(step.rows, [&](uint32_t row) {
    for (uint32_t at = 0; at < net.output.columns; at += net.head_size) {
      rms_norm(results_[row] + at, gains, net.head_size, step.spec.norm_epsilon, results_[row] + at);
    }
    swiglu(gated_[row], results_[row], net.output.columns);
    gated_.quantize(row, net.output.columns, {net.output.type});
  });
  multiply_all(step.pool, {step.product(net.output, gated_, step.branch)});
  step.add_branch(spec.attention_join);
}

// `head` counts through the queries, the keys and the values.
void DeltaNetBlock::prepare_head(const Step& step, uint32_t layer, const DeltaNetSpec& net, const Run& run,
                                 uint32_t head) const {
  const size_t first = size_t{head} * net.head_size;
  float* history = step.layout.floats_in(run.state_block, layer) + DeltaNetState(net).history;
  convolve({.taps = step.weights.floats(net.taps) + first * net.taps.columns,
            .tap_count = net.taps.columns,
            .channels = net.head_size,
            .history = history + first * (net.taps.columns - 1),
            .silu = true},
           inputs_[run.first] + first, inputs_.stride, run.count);
  if (head >= 2 * net.key_heads) return;
  const float length = head < net.key_heads ? 1 / std::sqrt(static_cast<float>(net.head_size)) : 1;
  for (uint32_t row = run.first; row < run.first + run.count; ++row) {
    float* values = inputs_[row] + first;
    multiply_by(length / std::sqrt(sum_of_squares(values, net.head_size) + kLengthEpsilon), values, net.head_size);
  }
}

void DeltaNetBlock::prepare_gates(const Step& step, const DeltaNetSpec& net, const Run& run, uint32_t head) const {
  const float stored = step.weights.floats(net.rates)[head], bias = step.weights.floats(net.step_bias)[head];
  const float rate = net.logarithmic_rates ? -std::exp(stored) : stored;
  for (uint32_t row = run.first; row < run.first + run.count; ++row) {
    const float exponent = rate * softplus(decays_[row][head] + bias);
    decays_[row][head] = exponent < kLowestExponent ? 0 : std::exp(exponent);
    strengths_[row][head] = 1 / (1 + std::exp(-strengths_[row][head]));
  }
}

void DeltaNetBlock::advance_head(const Step& step, uint32_t layer, const DeltaNetSpec& net, const Run& run,
                                 uint32_t head) const {
  const uint32_t key_head = net.grouped_heads ? head / (net.value_heads / net.key_heads) : head % net.key_heads;
  const auto input = [&](size_t index) { return inputs_[run.first] + index * net.head_size; };
  apply_delta_rule(step.layout.floats_in(run.state_block, layer) + head * DeltaNetState(net).matrix_size, net.head_size,
                   {.queries = input(key_head),
                    .keys = input(net.key_heads + key_head),
                    .values = input(2 * net.key_heads + head),
                    .stride = inputs_.stride,
                    .decays = decays_[run.first] + head,
                    .strengths = strengths_[run.first] + head,
                    .gate_stride = decays_.stride,
                    .out = results_[run.first] + size_t{head} * net.head_size,
                    .out_stride = results_.stride,
                    .count = run.count});
}

}  // namespace plimsoll

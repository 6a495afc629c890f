// The operations that carry a state from row to row of a sequence.
#include <algorithm>
#include <cmath>

#include "base/portable_math.h"
#include "base/profile.h"
#include "compute/cpu/cpu_device.h"
#include "compute/cpu/scalars.h"
#include "kernels/recurrence.h"

namespace plimsoll {
namespace {

constexpr float kLowestExponent = -60;  // less would leave nothing that matters, and bring slow subnormal products

// Weighted by the softmax of the scores. All zeros is an empty one.
struct RunningMean {
  float highest, weight, total;

  void add(float value, float score) {
    if (weight == 0) highest = score;
    const float smaller = portable::exp(-std::abs(score - highest));
    const float kept = score > highest ? smaller : 1, added = score > highest ? 1 : smaller;
    *this = {std::max(highest, score), weight * kept + added, total * kept + value * added};
  }
};

}  // namespace

CpuDevice::Run CpuDevice::run_of(uint32_t segment) const {
  const uint32_t first = std::max(rows_of(batch_.first(segment)), first_row_);
  uint32_t end = std::min(rows_of(batch_.first(segment + 1)), first_row_ + rows_);
  if (state_pass_ == StatePass::kCommit) end = batch_[segment].kept != nullptr ? first + *batch_[segment].kept : first;
  return {first - first_row_, first < end ? end - first : 0};
}

void CpuDevice::for_runs(uint32_t heads, StateFloats state, size_t floats,
                         FunctionRef<void(const Run&, uint32_t)> work) {
  constexpr size_t kFloatsPerCopy = 16384;
  const Profile::Scope scope(Activity::kAttention);
  reach(range_of(state, floats));
  const auto segments = static_cast<uint32_t>(batch_.size());
  const auto own_state = [&](uint32_t index) {
    CHECK(batch_[index].state_block != nullptr);
    return reinterpret_cast<float*>(batch_[index].state_block + state.offset_bytes);
  };
  const auto used_state = [&](uint32_t index) {
    if (state_pass_ != StatePass::kTrial || batch_[index].kept == nullptr) return own_state(index);
    const auto earlier = index - std::ranges::count(batch_.first(index), nullptr, &Segment::kept);
    return journal_.trial_state(static_cast<uint32_t>(earlier), floats);
  };
  if (state_pass_ == StatePass::kTrial) {
    pool_.for_each(segments * static_cast<uint32_t>(divide_up(floats, kFloatsPerCopy)), [&](uint32_t task) {
      const uint32_t index = task % segments;
      const size_t first = task / segments * kFloatsPerCopy;
      if (batch_[index].kept == nullptr) return;
      std::copy_n(own_state(index) + first, std::min(kFloatsPerCopy, floats - first), used_state(index) + first);
    });
  }
  // Sequences take turns, so that a long one is spread over all the threads' ranges.
  pool_.for_each(segments * heads, [&](uint32_t task) {
    const uint32_t index = task % segments;
    if (const Run run = run_of(index); run.count > 0) work({run.first, run.count, used_state(index)}, task / segments);
  });
  disk_.poll();
}

void CpuDevice::for_saved(const StateJournal::Entry& entry, FunctionRef<void(std::span<float>, float*)> work) {
  float* saved = entry.saved;
  for (const DeviceFloats& input : entry.inputs) {
    const HostRows at = host(input);
    for_heads(input, [&](uint32_t row, uint32_t head) {
      work({at.at(row, head), input.size}, saved + (size_t{row} * input.heads + head) * input.size);
    });
    saved += size_t{input.rows} * input.heads * input.size;
  }
}

void CpuDevice::commit_states() {
  focus(0, rows_of(batch_));
  state_pass_ = StatePass::kCommit;
  for (const StateJournal::Entry& entry : journal_.entries()) {
    for_saved(entry, [](std::span<float> input, float* saved) { std::copy_n(saved, input.size(), input.data()); });
    entry.repeat();
  }
}

// Rows that lie `dilation` apart make a sequence of their own, with its own history.
void CpuDevice::convolve(DeviceFloats values, const Taps& taps, StateFloats history) {
  const uint32_t channels = values.heads * values.size, dilation = taps.dilation;
  const uint32_t count = taps.by_lag ? taps.weights.rows : taps.weights.columns;
  CHECK(channels == (taps.by_lag ? taps.weights.columns : taps.weights.rows));
  CHECK(taps.added.size == 0 || (taps.added.size == count && values.heads % taps.added.heads == 0));
  const HostRows at = host(values), added = host(taps.added);
  const float* weights = weights_.floats(taps.weights);
  journal({values, taps.added}, [=, this] { convolve(values, taps, history); });
  for_runs(values.heads, history, size_t{channels} * (count - 1) * dilation, [&](const Run& run, uint32_t head) {
    const size_t first = size_t{head} * values.size;
    for (uint32_t i = 0; i < std::min(dilation, run.count); ++i) {
      const size_t phase = places_[run.first + i].row % dilation;
      const float* own =
          taps.added.size > 0 ? added.at(run.first + i, head * taps.added.heads / values.heads) : nullptr;
      plimsoll::convolve({.taps = weights + first * (taps.by_lag ? 1 : count),
                          .tap_count = count,
                          .channels = values.size,
                          .history = run.state + (phase * channels + first) * (count - 1),
                          .silu = taps.then_silu,
                          .lag_stride = taps.by_lag ? channels : 0,
                          .adds_input = taps.adds_input,
                          .added = own,
                          .added_stride = added.stride * dilation},
                         at.at(run.first + i, head), at.stride * dilation, divide_up(run.count - i, dilation));
    }
  });
}

void CpuDevice::pool(const Pooling& pooling, StateFloats state) {
  constexpr uint32_t kChannelsPerTask = KeyRows::kWidthStep;
  const uint32_t size = pooling.out.size, own = pooling.values.size - size;
  CHECK(size % kChannelsPerTask == 0 && (own == 0 || own == size));
  const HostRows values = host(pooling.values), scores = host(pooling.scores), out = host(pooling.out);
  const float* biases = weights_.floats(pooling.position_bias);
  journal({pooling.values, pooling.scores}, [=, this] { pool(pooling, state); });
  for_runs(size / kChannelsPerTask, state, Pooling::state_floats(own + size), [&](const Run& run, uint32_t task) {
    auto* means = reinterpret_cast<RunningMean*>(run.state);
    for (uint32_t row = run.first; row < run.first + run.count; ++row) {
      const size_t place = places_[row].row % pooling.run;
      const auto add = [&](uint32_t i) {
        means[i].add(values[row][i], biases != nullptr ? scores[row][i] + biases[place * (own + size) + i] : 0);
      };
      for (uint32_t i = task * kChannelsPerTask; i < (task + 1) * kChannelsPerTask; ++i) {
        if (place == 0) {
          means[own + i] = means[i];
          means[i] = {};
        }
        if (own > 0) add(i);
        add(own + i);
        out[row][i] = means[own + i].total / means[own + i].weight;
      }
    }
  });
}

void CpuDevice::unfold(DeviceFloats values, const StoredMatrix& bias, StateFloats history, DeviceFloats out) {
  const size_t size = values.size, reach = out.size / size;
  const HostRows from = host(values), to = host(out);
  const float* biases = weights_.floats(bias);
  journal({values}, [=, this, &bias] { unfold(values, bias, history, out); });
  for_runs(values.heads, history, values.heads * size * (reach - 1), [&](const Run& run, uint32_t head) {
    float* earlier = run.state + head * size * (reach - 1);
    for (uint32_t row = run.first; row < run.first + run.count; ++row) {
      for (size_t tap = 0; tap < reach; ++tap) {
        const float* reached = tap + 1 < reach ? earlier + tap * size : from.at(row, head);
        for (size_t i = 0; i < size; ++i) to.at(row, head)[i * reach + tap] = reached[i] + biases[head * size + i];
        if (tap > 0) std::copy_n(reached, size, earlier + (tap - 1) * size);
      }
    }
  });
}

void CpuDevice::delay(DeviceFloats values, StateFloats history) {
  const HostRows at = host(values);
  journal({values}, [=, this] { delay(values, history); });
  for_runs(values.heads, history, size_t{values.heads} * values.size, [&](const Run& run, size_t head) {
    float* kept = run.state + head * values.size;
    for (uint32_t row = run.first; row < run.first + run.count; ++row) {
      std::swap_ranges(kept, kept + values.size, at.at(row, head));
    }
  });
}

void CpuDevice::apply_delta_rule(const DeltaRule& rule, StateFloats state) {
  const uint32_t size = rule.values.size, key_heads = rule.keys.heads, value_heads = rule.values.heads;
  const HostRows queries = host(rule.queries), keys = host(rule.keys), values = host(rule.values);
  const HostRows decays = host(rule.steps), strengths = host(rule.strengths), out = host(rule.out);
  CHECK(queries.stride == values.stride && keys.stride == values.stride);
  const bool by_channel = rule.bound < 0;
  CHECK(by_channel ? rule.steps.size == value_heads * size : decays.stride == strengths.stride);
  const float *rates = weights_.floats(rule.rates), *biases = weights_.floats(rule.step_bias);
  journal({rule.queries, rule.keys, rule.values, rule.steps, rule.strengths},
          [=, this] { apply_delta_rule(rule, state); });
  for_runs(value_heads, state, size_t{value_heads} * size * size, [&](const Run& run, uint32_t head) {
    const float rate = rule.logarithmic_rates ? -exponential(rates[head]) : rates[head];
    const size_t first_decay = size_t{head} * (by_channel ? size : 1);
    for (uint32_t row = run.first; row < run.first + run.count; ++row) {
      if (by_channel) {
        bounded_decays(decays[row] + first_decay, biases + first_decay, size, std::abs(rate), rule.bound);
      } else {
        const float exponent = rate * softplus(decays[row][head] + biases[head]);
        decays[row][head] = exponent < kLowestExponent ? 0 : exponential(exponent);
      }
      strengths[row][head] = sigmoid_of(strengths[row][head]);
    }
    const uint32_t key_head = rule.grouped_heads ? head / (value_heads / key_heads) : head % key_heads;
    plimsoll::apply_delta_rule(run.state + size_t{head} * size * size, size,
                               {.queries = queries.at(run.first, key_head),
                                .keys = keys.at(run.first, key_head),
                                .values = values.at(run.first, head),
                                .stride = values.stride,
                                .decays = decays[run.first] + first_decay,
                                .strengths = strengths[run.first] + head,
                                .gate_stride = strengths.stride,
                                .out = out.at(run.first, head),
                                .out_stride = out.stride,
                                .count = run.count,
                                .decay_stride = by_channel ? decays.stride : 0});
  });
}

}  // namespace plimsoll

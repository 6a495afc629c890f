#include "model/cpu/cca_block.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/activations.h"
#include "kernels/recurrence.h"
#include "kernels/vector_ops.h"
#include "model/carried_state.h"

namespace plimsoll {
namespace {

uint32_t heads_of(const GqaSpec& gqa) { return gqa.heads + gqa.kv_heads; }

// To `factor` times the length of a head of ones.
void scale_head(const float* head, uint32_t size, float factor, float* out) {
  const float length = std::max(std::sqrt(sum_of_squares(head, size)), std::numeric_limits<float>::epsilon());
  std::copy_n(head, size, out);
  multiply_by(factor * std::sqrt(static_cast<float>(size)) / length, out, size);
}

}  // namespace

CcaBlock CcaBlock::carve(Arena& arena, const ModelSpec& spec, uint32_t rows) {
  uint32_t channels = 0, reached = 0;
  for (const LayerSpec& layer : spec.layers) {
    if (const auto* gqa = std::get_if<GqaSpec>(&layer.attention); gqa != nullptr && gqa->cca) {
      channels = std::max(channels, gqa->cca->head_taps.rows);
      reached = std::max(reached, heads_of(*gqa) * gqa->cca->head_taps.columns);
    }
  }
  CcaBlock block;
  if (channels == 0) return block;
  block.convolved_ = Rows::carve(arena, rows, channels);
  block.reached_ = Rows::carve(arena, rows, reached);
  return block;
}

void CcaBlock::run(const Step& step, uint32_t layer, const GqaSpec& gqa, Rows queries, Rows keys, Rows values) const {
  const Rows delayed = values.from_column(gqa.value.rows);
  step.for_each_run(heads_of(gqa), [&](const Run& run, uint32_t head) {
    const Rows source = head < gqa.heads ? queries.from_column(size_t{head} * gqa.head_size)
                                         : keys.from_column(size_t{head - gqa.heads} * gqa.head_size);
    convolve_channels(step, layer, gqa, run, head, source);
  });
  step.for_each_run(1, [&](const Run& run, uint32_t) {
    float* kept = step.layout.floats_in(run.state_block, layer) + CcaState(gqa).delayed_value;
    for (uint32_t row = run.first; row < run.first + run.count; ++row) {
      std::swap_ranges(kept, kept + gqa.cca->delayed_value.rows, delayed[row]);
    }
  });
  convolve_heads(step, gqa);
  step.pool.for_each(step.rows, [&](uint32_t row) { finish_row(step, gqa, row, queries[row], keys[row]); });
}

// The results are kept without their bias, so that zeros stand for the rows before a sequence's first.
void CcaBlock::convolve_channels(const Step& step, uint32_t layer, const GqaSpec& gqa, const Run& run, uint32_t head,
                                 Rows source) const {
  const CcaSpec& cca = *gqa.cca;
  const uint32_t size = gqa.head_size, taps = cca.channel_taps.columns, reach = cca.head_taps.columns / size;
  const size_t first = size_t{head} * size;
  const Rows convolved = convolved_.from_column(first).from(run.first);
  for (uint32_t row = 0; row < run.count; ++row) std::copy_n(source[run.first + row], size, convolved[row]);
  float* state = step.layout.floats_in(run.state_block, layer);
  convolve({.taps = step.weights.floats(cca.channel_taps) + first * taps,
            .tap_count = taps,
            .channels = size,
            .history = state + first * (taps - 1),
            .silu = false},
           convolved.data, convolved.stride, run.count);

  const float* bias = step.weights.floats(cca.channel_bias) + first;
  float* history = state + CcaState(gqa).head_history + first * (reach - 1);
  for (uint32_t row = 0; row < run.count; ++row) {
    float* reached = reached_[run.first + row] + first * reach;
    for (size_t tap = 0; tap < reach; ++tap) {
      const float* values = tap + 1 < reach ? history + tap * size : convolved[row];
      for (size_t i = 0; i < size; ++i) reached[i * reach + tap] = values[i] + bias[i];
      if (tap > 0) std::copy_n(values, size, history + (tap - 1) * size);
    }
  }
}

void CcaBlock::convolve_heads(const Step& step, const GqaSpec& gqa) const {
  const WeightView taps = step.weights.matrix(gqa.cca->head_taps);
  std::array<Product, 16> products;
  size_t count = 0;
  for (uint32_t head = 0; head < heads_of(gqa); ++head) {
    const auto* inputs = reinterpret_cast<const std::byte*>(reached_.data + size_t{head} * taps.columns);
    products[count++] = {taps.band(head * gqa.head_size, gqa.head_size),
                         {inputs, reached_.stride * sizeof(float), step.rows},
                         convolved_.from_column(size_t{head} * gqa.head_size)};
    if (count < products.size() && head + 1 < heads_of(gqa)) continue;
    multiply_all(step.pool, std::span(products).first(count));
    count = 0;
  }
}

// Each query head gets the mean of itself and its key as they were projected, and each key its group's mean of those.
void CcaBlock::finish_row(const Step& step, const GqaSpec& gqa, uint32_t row, float* queries, float* keys) const {
  const CcaSpec& cca = *gqa.cca;
  const uint32_t size = gqa.head_size, group = gqa.heads / gqa.kv_heads;
  const float* key_scales = step.weights.floats(cca.key_scales);
  add_scaled(step.weights.floats(cca.head_bias), 1, cca.head_taps.rows, convolved_[row]);
  for (size_t kv_head = 0; kv_head < gqa.kv_heads; ++kv_head) {
    float *key = keys + kv_head * size, *new_key = convolved_[row] + (gqa.heads + kv_head) * size;
    for (size_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
      float *query = queries + head * size, *new_query = convolved_[row] + head * size;
      add_scaled(key, 1, size, query);
      add_scaled(query, 0.5F, size, new_query);
      add_scaled(query, 0.5F / static_cast<float>(group), size, new_key);
      scale_head(new_query, size, 1, query);
    }
    scale_head(new_key, size, key_scales[kv_head], key);
  }
}

}  // namespace plimsoll

// Kernels that carry state from row to row. Each row sees the same operations however the rows are divided into calls.
#pragma once

#include <cstddef>
#include <cstdint>

namespace plimsoll {

inline constexpr uint32_t kMostTaps = 8;
inline constexpr uint32_t kMostConvolvedChannels = 256, kConvolvedChannelStep = 16;

// A causal convolution of each channel with its own taps.
struct Convolution {
  const float* taps;  // [channels][tap_count], oldest first
  uint32_t tap_count;
  uint32_t channels;      // a multiple of kConvolvedChannelStep
  float* history;         // [tap_count - 1][channels]: the rows before, oldest first
  bool silu;              // whether SiLU follows
  size_t lag_stride = 0;  // if above 0, the taps are [tap_count][lag_stride] instead, newest first
  bool adds_input = false;
  const float* added = nullptr;  // for each row: what is added to every channel's taps, newest first
  size_t added_stride = 0;
};

// In place.
void convolve(const Convolution& convolution, float* values, size_t stride, uint32_t rows);

// A delta net's head size is a multiple of this.
inline constexpr uint32_t kDeltaHeadStep = 32;

// One value head's share of consecutive rows. Each pointer is the first row's.
struct DeltaRows {
  const float *queries, *keys, *values;
  size_t stride;
  const float *decays, *strengths;
  size_t gate_stride;
  float* out;
  size_t out_stride;
  uint32_t count;
  size_t decay_stride = 0;  // if above 0, a row has a decay for each key channel, and rows lie this far apart
};

// values = exp(bound * sigmoid(rate * (values + biases)))
void bounded_decays(float* values, const float* biases, uint32_t count, float rate, float bound);

// Where a value of a square matrix lies, if that is kept in strips of `strip` columns, each row by row.
constexpr size_t place_in_strips(size_t size, size_t strip, size_t row, size_t column) {
  return column / strip * strip * size + row * strip + column % strip;
}

// For each row: S *= decay; S += strength * key * (value - S'key)'; out = S'query.
// `state` is S: head_size squared floats, in strips of kDeltaHeadStep columns.
void apply_delta_rule(float* state, uint32_t head_size, const DeltaRows& rows);

}  // namespace plimsoll

// What the operations of a Device take, besides rows of scratch. A weight is named by its place on disk, and context
// and state by their places in a page or a state block.
#pragma once

#include "compute/device_rows.h"
#include "formats/stored_matrix.h"
#include "kernels/attention.h"
#include "kernels/key_rows.h"
#include "kernels/rope_style.h"

namespace plimsoll {

inline constexpr uint32_t kMostStreams = 8;        // that are mixed with each other
inline constexpr uint32_t kMostSavedStreams = 32;  // that are attended to

struct Product {
  const StoredMatrix& matrix;  // if it is not present, `out` is left alone
  DeviceFloats out;
};

// A band of a matrix for each head: `rows` rows, from `first_row + head * every`.
struct HeadMatrices {
  const StoredMatrix& matrix;
  uint32_t rows, every;
  uint32_t first_row = 0;
  bool transposed = false;
};

// A head becomes head * length / max(sqrt(its sum of squares + epsilon), least).
struct Length {
  float length = 1;
  float epsilon = 0, least = 0;
  StoredMatrix head_scales;  // optional: each multiplies its head's `length`
};

// For each row of a step: the cosines, and then the sines.
struct Rotation {
  DeviceFloats angles;
  RopeStyle style = RopeStyle::kHalves;
};

// Where a sublayer's keys and values lie: in every context page, or with a window in every window page.
struct KvHeads {
  KvHead first;
  uint32_t count = 0;
  uint32_t window = 0;

  KvHead operator[](uint32_t head) const { return {first.offset + head * first.bytes(), first.head_size, first.types}; }
};

// Floats that each sequence carries from token to token, in its state block.
struct StateFloats {
  size_t offset_bytes = 0;

  StateFloats after(size_t floats) const { return {offset_bytes + floats * sizeof(float)}; }
};

// A score gains the product of its head's coefficients and the table's column for its distance, if there is one.
struct DistanceBias {
  DeviceFloats coefficients;
  StoredMatrix table;  // a vector, which once loaded has a row for each coefficient
};

// Neighbouring query heads share a KV head.
struct Attention {
  DeviceFloats queries, keys, values;
  float score_scale;
  const StoredMatrix& sinks;  // optional: for each head, a score that takes its share of the softmax and has no value
  DeviceFloats out;
  DeviceFloats token_sinks;    // optional: the same, for each row and head
  DistanceBias distance_bias;  // optional
  bool bidirectional = false;  // a row also sees those after it, so the step must hold its sequence whole
};

// A causal convolution of each channel with its own taps.
struct Taps {
  const StoredMatrix& weights;  // a row for each channel, oldest first
  bool then_silu = false;
  uint32_t dilation = 1;  // how many rows apart they lie
  bool by_lag = false;    // if so, `weights` has a row for each tap instead, newest first
  bool adds_input = false;
  DeviceFloats added;  // optional: for each row and head, what is added to every channel's taps, newest first
};

// Attention over stored rows. A query meets as many of a row's first values as it has, and `out` gets the weighted mean
// of as many of the last as it has room for.
struct RowAttention {
  DeviceFloats queries;
  float score_scale;
  DeviceFloats out;         // may overlap the queries
  DeviceIndices chosen;     // from choose_rows(), or empty for all rows
  uint32_t chosen_run = 1;  // if above 1, runs of this many rows were chosen, and the unfinished one is seen too
  StoredMatrix sinks;       // optional, as in Attention
};

// Each row of `out` gets a mean, channel by channel, of its run of tokens so far. With scores, their softmax weighs it.
struct Pooling {
  DeviceFloats values;
  uint32_t run;
  DeviceFloats scores;         // optional
  StoredMatrix position_bias;  // with scores: added to them, a row for each place in the run
  // If it is half as wide as the values, their second halves are pooled with the first halves of the run before.
  DeviceFloats out;

  static size_t state_floats(uint32_t channels) { return size_t{3} * channels; }
};

// From products of the streams to their weights, in place. Each part is first multiplied by its own of `scales`, and
// then gets its bias. The parts of n streams are
//   n to read with:  sigmoid + epsilon
//   n to write with: 2 * sigmoid
//   n * n to mix with: a softmax of each n, brought towards sums of 1 both ways (Sinkhorn)
// and with one scale there is only the first.
struct StreamWeighing {
  StoredMatrix scales, bias;
  uint32_t rounds = 0;
  float epsilon = 0;
};

// For each value head, the state is multiplied by exp(rate * softplus(step + step_bias)), and corrected by
// sigmoid(strength) of its error.
struct DeltaRule {
  DeviceFloats queries, keys, values;  // parts of one buffer
  // Whether neighbouring value heads share a key head. If not, they take the key heads in turn.
  bool grouped_heads;
  DeviceFloats steps, strengths;  // a value for each value head; both are overwritten
  const StoredMatrix &step_bias, &rates;
  bool logarithmic_rates;  // whether `rates` holds log(-rate)
  DeviceFloats out;
  // If below 0, each key channel has a step and a bias, and decays by exp(bound * sigmoid(|rate| * (step +
  // step_bias))).
  float bound = 0;
};

}  // namespace plimsoll

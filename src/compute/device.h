#pragma once

#include <initializer_list>
#include <span>

#include "base/function_ref.h"
#include "compute/batch.h"
#include "compute/experts.h"
#include "compute/ngram_table.h"
#include "compute/operands.h"
#include "compute/rope.h"

namespace plimsoll {

// What a model's steps of up to `rows` rows ask of a device. From the last members it sizes its own working memory.
struct ScratchShape {
  uint32_t rows = 0;
  Bytes step_buffer, block_buffer;
  Bytes largest_part;  // of any buffer

  // A span is a longer step. It goes through each sublayer `rows` rows at a time, but through routed experts at once.
  uint32_t span_rows = 0;
  Bytes span_buffer;
  uint32_t widest_routed_input = 0;  // of the products of those sublayers

  uint32_t widest_input = 0;  // of any product
  StoredMatrix table;         // the one with the longest rows
  const NgramTable* ngrams = nullptr;
  uint32_t most_chosen_rows = 0;
  uint32_t expert_choices = 0, experts_used = 0, expert_width = 0, expert_hidden_width = 0;
};

// What it takes to advance states later, in a step of `rows` rows with `segments` tentative ones.
struct JournalShape {
  uint32_t rows = 0, segments = 0;
  uint32_t sublayers = 0;    // that have a state
  size_t inputs = 0;         // Needs::state_inputs of them all
  size_t largest_state = 0;  // Needs::state_floats of any
};

struct ScratchSize {
  Bytes total;
  Bytes largest_buffer;
};

// The operations that blocks are written in. They take effect in order, none uses the heap, and no row's result depends
// on the other rows of the step. Where operands have one shape, `out` may be an input.
class Device {
 public:
  virtual ~Device() = default;

  // Between steps: holds scratch of this shape, and gives back the rest.
  virtual Status resize_scratch(const ScratchShape& shape) = 0;
  virtual Status resize_journal(const JournalShape& shape) = 0;
  // Both must live until end(), which follows even a failed step. An operation that takes long asks `goes_on`.
  virtual void begin(Batch batch, FunctionRef<bool()> goes_on) = 0;
  virtual Status end() = 0;
  // The operations that follow are on these rows of the step, which they count from 0. At first they are on all.
  virtual void focus(uint32_t first, uint32_t count) = 0;
  // Waits for a sublayer's matrices, if they stream. Only those of the last one can be used.
  virtual Status lease(uint32_t sublayer) = 0;

  // One row each. What read() gives is valid until the next operation.
  virtual void write(std::span<const float> values, DeviceFloats row) = 0;
  virtual Result<std::span<const float>> read(DeviceFloats row) = 0;
  // The table's row for each token, from memory if it is resident and else from disk.
  virtual Status look_up(const StoredMatrix& table, DeviceFloats out) = 0;
  // The same for each token's position, from a table that is among the vectors.
  virtual void look_up_positions(const StoredMatrix& table, DeviceFloats out) = 0;
  // Starts reading each token's rows of the table, which have reached `out` once an await_ngrams() succeeds.
  virtual void request_ngrams(const NgramTable& table, DeviceFloats out) = 0;
  virtual Status await_ngrams() = 0;

  // Value by value. A vector is as long as a whole row, and if it is not present nothing is done.
  virtual void clear(DeviceFloats values) = 0;
  virtual void copy(DeviceFloats values, DeviceFloats out) = 0;
  virtual void scale(DeviceFloats values, float factor) = 0;
  // `factors` must be present, and may be one value for all.
  virtual void scale(DeviceFloats values, const StoredMatrix& factors, DeviceFloats out) = 0;
  virtual void scale(DeviceFloats values, DeviceFloats factors) = 0;
  // values *= 1 + growth * log(max(1, (position + 1) / onset))
  virtual void scale_by_position(DeviceFloats values, uint32_t onset, float growth) = 0;
  virtual void divide(DeviceFloats values, float divisor) = 0;
  // total += values * factor
  virtual void add(DeviceFloats values, float factor, DeviceFloats total) = 0;
  virtual void add(DeviceFloats values, const StoredMatrix& factors, DeviceFloats total) = 0;
  virtual void add_bias(DeviceFloats values, const StoredMatrix& bias) = 0;
  // values = (values + bias) * factors
  virtual void rescale(DeviceFloats values, const StoredMatrix& bias, const StoredMatrix& factors) = 0;
  virtual void gelu(DeviceFloats values) = 0;
  virtual void clamp(DeviceFloats values, float least, float most) = 0;
  virtual void sigmoid(DeviceFloats values) = 0;
  // values = sign(values) * sqrt(max(|values|, least))
  virtual void signed_root(DeviceFloats values, float least) = 0;
  // gate = silu(gate) * up
  virtual void swiglu(DeviceFloats gate, DeviceFloats up) = 0;
  // gate = gelu(gate) * up, with GELU in its tanh form
  virtual void geglu(DeviceFloats gate, DeviceFloats up) = 0;
  // values = cap * tanh(values / cap)
  virtual void soft_cap(DeviceFloats values, float cap) = 0;
  // values *= sigmoid(gates). A head has a gate for each of its values, or one for all.
  virtual void gate_by_sigmoid(DeviceFloats values, DeviceFloats gates) = 0;
  virtual void gate_by_softplus(DeviceFloats values, DeviceFloats gates) = 0;

  // Between several streams, which are the heads of a row, and one.
  //
  // out = the mean over the streams of streams * sigmoid(gates). The gates are overwritten.
  virtual void gather_gated(DeviceFloats streams, DeviceFloats gates, DeviceFloats out) = 0;
  virtual void weigh_streams(DeviceFloats weights, const StreamWeighing& weighing, uint32_t streams) = 0;
  // out = the sum of stream i * weights[i]
  virtual void gather(DeviceFloats streams, DeviceFloats weights, DeviceFloats out) = 0;
  // The same, weighted by the softmax of query · stream / sqrt(size).
  virtual void attend_to_streams(DeviceFloats streams, const StoredMatrix& query, DeviceFloats out) = 0;
  // Stream j becomes the sum of stream i * weights[i * streams + j].
  virtual void mix(DeviceFloats streams, DeviceFloats weights) = 0;
  // Stream i gains values * weights[i].
  virtual void scatter(DeviceFloats values, DeviceFloats weights, DeviceFloats streams) = 0;

  // `out` has one value for each head.
  virtual void dot(DeviceFloats a, DeviceFloats b, DeviceFloats out) = 0;
  // Head by head, with the same gains for each or with its own. Gains that are not present count as ones.
  virtual void rms_norm(DeviceFloats values, const StoredMatrix& gains, float epsilon, DeviceFloats out) = 0;
  virtual void subtract_mean(DeviceFloats values) = 0;
  virtual void set_length(DeviceFloats values, const Length& length) = 0;
  virtual void fill_angles(const Rope& rope, DeviceFloats angles) = 0;
  virtual void rotate(DeviceFloats values, const Rotation& rotation) = 0;

  // The input is rounded once for all of them, as their weight types ask.
  virtual void multiply(DeviceFloats input, std::initializer_list<Product> products) = 0;
  virtual void multiply_heads(DeviceFloats input, const HeadMatrices& matrices, DeviceFloats out) = 0;
  // For the model's head, which may stream in bands.
  virtual Status multiply_by_head(DeviceFloats input, const StoredMatrix& head, DeviceFloats out) = 0;

  // Puts the step's rows into their sequences' contexts.
  virtual void store(const KvHeads& context, DeviceFloats keys, DeviceFloats values) = 0;
  virtual void store(const KeyRows& context, DeviceFloats rotated, DeviceFloats plain) = 0;
  // Stores the keys and values first.
  virtual void attend(const KvHeads& context, const Attention& attention) = 0;
  // Neighbouring queries share one of `keys`. Each row of those goes on with a row of `values`, if there are any.
  virtual void attend(std::span<const KeyRows> keys, std::span<const KeyRows> values,
                      const RowAttention& attention) = 0;
  // Stores `rows` in the window first. One softmax spans the window and, if they are given, the `pooled` rows.
  virtual void attend(const KeyRows& window, DeviceFloats rows, const KeyRows* pooled,
                      const RowAttention& attention) = 0;
  // Scores each stored row by the sum over heads of weight * max(0, query · key), and keeps the best `chosen.size - 1`.
  // Ties go to the lower position. A token with no more rows than that keeps all, and its query is not read.
  // Without weights, each is 1.
  virtual void choose_rows(const KeyRows& context, DeviceFloats queries, DeviceFloats weights,
                           DeviceIndices chosen) = 0;

  // These take each sequence's rows in order. A history is the earlier rows that are still reached, oldest first, for
  // each head in turn.
  virtual void convolve(DeviceFloats values, const Taps& taps, StateFloats history) = 0;
  virtual void pool(const Pooling& pooling, StateFloats state) = 0;
  // For each channel, `out` gets its value plus its bias in each of the last `out.size / values.size` rows, oldest
  // first. Rows before the first count as zeros.
  virtual void unfold(DeviceFloats values, const StoredMatrix& bias, StateFloats history, DeviceFloats out) = 0;
  // Each row gets the values of the row before.
  virtual void delay(DeviceFloats values, StateFloats history) = 0;
  // The state is a square matrix for each value head.
  virtual void apply_delta_rule(const DeltaRule& rule, StateFloats state) = 0;
  // Those leave the state of a tentative segment as it was. After end(), this repeats them on the rows that are kept,
  // and overwrites the scratch that they worked on.
  virtual void commit_states() = 0;

  // Chooses each row's experts, and starts reading those that are not in memory. Other work may come before
  // run_experts(), which adds their weighted results to `total` in ascending order.
  virtual void route(uint32_t sublayer, const Experts& experts, DeviceFloats logits) = 0;
  virtual Status run_experts(const Experts& experts, DeviceFloats input, DeviceFloats total) = 0;
  // Whether it would pay to tell foresee_experts() what the logits of a router, one or two sublayers on, will roughly
  // be.
  virtual bool wants_foresight(uint32_t sublayer) = 0;
  virtual void foresee_experts(uint32_t sublayer, const Experts& experts, DeviceFloats logits) = 0;
};

}  // namespace plimsoll

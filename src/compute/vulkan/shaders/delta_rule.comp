// DeltaRule, a value head for each workgroup. A thread keeps a column of the state in registers while the rows pass.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"

layout(constant_id = 0) const uint kSize = 32;
layout(local_size_x_id = 1) in;
layout(push_constant) uniform Arguments {
  Rows values, results, steps, strengths;
  uint64_t queries, keys;  // with the strides of the values
  Floats state, rates, biases;
  uint rows, key_heads, flags;
  float bound;
};

const uint kGroupedHeads = 1, kLogarithmicRates = 2, kFinal = 4;
const uint kStrip = 32;

shared vec4 channels[kSize];  // key, query, decay, and the key that recalls

void main() {
  const uint column = gl_LocalInvocationIndex, head = gl_WorkGroupID.x;
  const uint key_head = (flags & kGroupedHeads) != 0 ? head / (gl_NumWorkGroups.x / key_heads) : head % key_heads;
  const uint top = (head * kSize + column / kStrip * kStrip) * kSize + column % kStrip;
  const float rate = (flags & kLogarithmicRates) != 0 ? -exponential(rates.at[head]) : rates.at[head];
  const bool by_channel = bound < 0;
  const uint step_index = by_channel ? head * kSize + column : head;
  float kept[kSize];
  [[unroll]] for (uint i = 0; i < kSize; ++i) kept[i] = state.at[top + i * kStrip];

  for (uint row = 0; row < rows; ++row) {
    const float moved = plus(floats(steps, row, 0).at[step_index], biases.at[step_index]);
    const float decay = by_channel ? exponential(times_sigmoid(bound, times(moved, abs(rate))))
                                   : weight_of(times(rate, softplus(moved)), 0);
    const uint64_t within_rows = address_of(values, row, key_head) - values.address;
    const float key = Floats(keys + within_rows).at[column], query = Floats(queries + within_rows).at[column];
    barrier();
    channels[column] = vec4(key, query, decay, by_channel ? times(key, decay) : key);
    barrier();
    float recalled = 0, result = 0;
    [[unroll]] for (uint i = 0; i < kSize; ++i) recalled = fused(kept[i], channels[i].w, recalled);
    const float error = fused(by_channel ? -1.0 : -decay, recalled, floats(values, row, head).at[column]);
    const float correction = times(error, times_sigmoid(1, floats(strengths, row, 0).at[head]));
    [[unroll]] for (uint i = 0; i < kSize; ++i) {
      const vec3 channel = channels[i].xyz;
      kept[i] = fused(channel.x, correction, times(kept[i], channel.z));
      result = fused(kept[i], channel.y, result);
    }
    floats(results, row, head).at[column] = result;
  }
  if ((flags & kFinal) == 0) return;
  [[unroll]] for (uint i = 0; i < kSize; ++i) state.at[top + i * kStrip] = kept[i];
}

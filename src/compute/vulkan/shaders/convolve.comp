// A causal convolution, a channel for each thread. Rows that lie `dilation` apart have a history of their own.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Arguments {
  Rows values;
  Floats taps, history;
  uint count, channels, size, first_row, rows, dilation, then_silu, is_final;
};

const uint kMostTaps = 8;

void main() {
  const uint channel = gl_GlobalInvocationID.x, head = channel / size, within_head = channel % size;
  if (channel >= channels) return;
  const uint phase = (first_row + gl_WorkGroupID.y) % dilation;
  const uint oldest = (phase * channels + head * size) * (count - 1) + within_head;
  float weights[kMostTaps], recent[kMostTaps];  // by lag
  [[unroll]] for (uint lag = 0; lag < kMostTaps; ++lag) {
    weights[lag] = recent[lag] = 0;
    if (lag < count) weights[lag] = taps.at[(channel + 1) * count - 1 - lag];
    if (lag + 1 < count) recent[lag] = history.at[oldest + (count - 2 - lag) * size];
  }
  for (uint row = gl_WorkGroupID.y; row < rows; row += dilation) {
    [[unroll]] for (uint lag = kMostTaps - 1; lag > 0; --lag) recent[lag] = recent[lag - 1];
    recent[0] = floats(values, row, head).at[within_head];
    float sum = times(recent[0], weights[0]);
    [[unroll]] for (uint lag = 1; lag < kMostTaps; ++lag) {
      if (lag < count) sum = fused(recent[lag], weights[lag], sum);
    }
    floats(values, row, head).at[within_head] = then_silu != 0 ? times_sigmoid(sum, sum) : sum;
  }
  [[unroll]] for (uint lag = 0; lag < kMostTaps; ++lag) {
    if (is_final != 0 && lag + 1 < count) history.at[oldest + (count - 2 - lag) * size] = recent[lag];
  }
}

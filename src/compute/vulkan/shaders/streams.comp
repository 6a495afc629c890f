// Between several residual streams and one, a column for each thread.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
  Rows streams, weights, results;
  uint operation, count, size;
};

const uint kGather = 0, kGatherGated = 1, kMix = 2;
const uint kMostStreams = 8;

void main() {
  const uint column = gl_GlobalInvocationID.x, row = gl_WorkGroupID.y;
  if (column >= size) return;
  float values[kMostStreams];
  [[unroll]] for (uint i = 0; i < kMostStreams; ++i) values[i] = floats(streams, row, min(i, count - 1)).at[column];
  const uint outputs = operation == kMix ? count : 1;
  const float share = divided(1, float(count));
  for (uint j = 0; j < outputs; ++j) {
    float sum = 0;
    for (uint i = 0; i < count; ++i) {
      sum = operation == kGatherGated ? fused(times_sigmoid(values[i], floats(weights, row, i).at[column]), share, sum)
                                      : fused(values[i], floats(weights, row, 0).at[i * outputs + j], sum);
    }
    floats(results, row, j).at[column] = sum;
  }
}

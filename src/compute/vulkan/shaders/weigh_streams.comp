// StreamWeighing, a row for each workgroup.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
  Rows weights;
  Floats scales, bias;
  uint count, size, rounds;
  float epsilon;
};

shared float matrix[gl_WorkGroupSize.x];  // what it mixes with starts at 2 * count

float share_of_line(float value, uint first, uint along, float added) {
  barrier();
  matrix[gl_LocalInvocationIndex] = value;
  barrier();
  float sum = 0;
  for (uint i = 0; i < count; ++i) sum = plus(sum, matrix[first + i * along]);
  return divided(value, plus(sum, added));
}

void main() {
  const uint index = min(gl_LocalInvocationIndex, size - 1), part = min(index / count, 2);
  const bool is_own = index == gl_LocalInvocationIndex;
  Floats row = floats(weights, gl_WorkGroupID.y, 0);
  float value = 0;
  if (is_own) value = plus(times(row.at[index], scales.at[part]), bias.at[index]);
  if (is_own && part == 0) row.at[index] = plus(times_sigmoid(1, value), epsilon);
  if (is_own && part == 1) row.at[index] = times(2, times_sigmoid(1, value));
  if (size == count) return;

  const uint line = index / count * count, column = 2 * count + index % count;
  matrix[gl_LocalInvocationIndex] = value;
  barrier();
  float highest = value;
  for (uint i = 0; i < count; ++i) highest = max(highest, matrix[line + i]);
  value = plus(share_of_line(exponential(minus(value, highest)), line, 1, 0), epsilon);
  for (uint done = 0; done < rounds; ++done) {
    if (done > 0) value = share_of_line(value, line, 1, epsilon);
    value = share_of_line(value, column, count, epsilon);
  }
  if (is_own && part == 2) row.at[index] = value;
}

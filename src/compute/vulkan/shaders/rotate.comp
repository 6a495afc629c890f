// Rotary position embedding, a pair for each thread.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"

layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
  Rows values, angles;
  uint heads, pairs, in_halves;
};

void main() {
  const uint row = gl_WorkGroupID.y, head = gl_GlobalInvocationID.x / pairs, pair = gl_GlobalInvocationID.x % pairs;
  if (head >= heads) return;
  const uint first = in_halves != 0 ? pair : 2 * pair, second = first + (in_halves != 0 ? pairs : 1);
  Floats turned = floats(values, row, head), turn = floats(angles, row, 0);
  const float x = turned.at[first], y = turned.at[second], cosine = turn.at[pair], sine = turn.at[pairs + pair];
  turned.at[first] = fused(-y, sine, times(x, cosine));
  turned.at[second] = fused(x, sine, times(y, cosine));
}

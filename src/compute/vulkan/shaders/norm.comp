// What starts from a head's sum of products, a head for each workgroup.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"
#include "ordered_sum.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Arguments {
  Rows a, b, gains, results;
  uint operation, size;
  float epsilon, wanted, least;
};

const uint kDot = 0, kRmsNorm = 1, kSetLength = 2;

shared float lanes[16];
shared float factor;

void main() {
  const uint thread = gl_LocalInvocationIndex, head = gl_WorkGroupID.x, row = gl_WorkGroupID.y;
  Floats first = floats(a, row, head), second = floats(b, row, head);
  Floats gain = Floats(readable(gains.address, 4 * head * gains.head_stride, a));
  const float head_scale = gain.at[0];
  Floats result = floats(results, row, head);
  if (thread < 16) {
    float sum = 0;
    for (uint i = thread; i < size; i += 16) sum = fused(first.at[i], second.at[i], sum);
    lanes[thread] = sum;
  }
  barrier();
  if (thread == 0) {
    const float total = total_of(lanes);
    if (operation == kDot) result.at[0] = total;
    if (operation == kRmsNorm) factor = divided(1, root(plus(divided(total, float(size)), epsilon)));
    if (operation == kSetLength) {
      const float found = at_least(root(plus(total, epsilon)), least);
      factor = divided(gains.address != 0 ? times(head_scale, wanted) : wanted, found);
    }
  }
  barrier();
  if (operation == kDot) return;
  for (uint i = thread; i < size; i += gl_WorkGroupSize.x) {
    const float scaled = times(first.at[i], factor);
    result.at[i] = operation == kRmsNorm && gains.address != 0 ? times(scaled, gain.at[i]) : scaled;
  }
}

// What starts from a head's sum of products, a head for each workgroup.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"
#include "ordered_sum.glsl"

layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
  Rows a, b, gains, results;
  uint operation, size;
  float epsilon, wanted, least;
};

const uint kDot = 0, kRmsNorm = 1, kSetLength = 2;

// A thread's loads all start before it needs the first.
const uint kThreads = 128, kRun = 8, kTile = kThreads * kRun;

shared vec2 pairs[kTile];
shared float lanes[16];
shared float factor;

void main() {
  const uint thread = gl_LocalInvocationIndex, head = gl_WorkGroupID.x, row = gl_WorkGroupID.y;
  Floats first = floats(a, row, head), second = floats(b, row, head);
  Floats gain = Floats(readable(gains.address, 4 * head * gains.head_stride, a));
  const float head_scale = gain.at[0];
  Floats result = floats(results, row, head);
  float sum = 0;
  for (uint start = 0; start < size; start += kTile) {
    [[unroll]] for (uint i = 0; i < kRun; ++i) {
      const uint index = min(start + i * kThreads + thread, size - 1);
      pairs[i * kThreads + thread] = vec2(first.at[index], second.at[index]);
    }
    barrier();
    const uint count = thread < 16 ? min(kTile, size - start) : 0;
    for (uint i = thread; i < count; i += 16) sum = fused(pairs[i].x, pairs[i].y, sum);
    barrier();
  }
  if (thread < 16) lanes[thread] = sum;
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
  const bool has_gains = operation == kRmsNorm && gains.address != 0;
  for (uint start = thread; start < size; start += kTile) {
    float run[kRun];
    [[unroll]] for (uint i = 0; i < kRun; ++i) {
      const uint index = start + i * kThreads < size ? start + i * kThreads : start;
      const float scaled = times(first.at[index], factor), own_gain = gain.at[has_gains ? index : 0];
      run[i] = has_gains ? times(scaled, own_gain) : scaled;
    }
    [[unroll]] for (uint i = 0; i < kRun; ++i) {
      if (start + i * kThreads < size) result.at[start + i * kThreads] = run[i];
    }
  }
}

// Between an expert's products. A row of `inner` is its gate's results, and then its up's.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"
#include "jobs.glsl"

layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
  Rows inner, hidden, gate_bias, up_bias;
  uint64_t jobs;
  uint activation, width, interleaved;
  float x, y;
};

const uint kSilu = 0, kTanhGelu = 1, kClamped = 2, kSoftCapped = 3;

float activated(float gate, float up) {
  if (activation == kTanhGelu) return geglu(gate, up);
  if (activation == kSoftCapped) return times(times_sigmoid(capped(gate, x), gate), capped(up, y));
  gate = at_most(gate, x);
  if (activation == kSilu) return swiglu(gate, within(up, -y, y));
  return times(times_sigmoid(gate, times(gate, y)), plus(within(up, -x, x), 1));
}

void main() {
  const Job job = own_job(jobs, 0, hidden);
  const uint i = gl_GlobalInvocationID.x, row = job.first + gl_WorkGroupID.y;
  if (gl_WorkGroupID.y >= job.count || i >= width) return;
  const uvec2 places = interleaved != 0 ? uvec2(2 * i, 2 * i + 1) : uvec2(i, width + i);
  float gate = floats(inner, row, 0).at[places.x], up = floats(inner, row, 0).at[places.y];
  if (activation == kClamped) {
    gate = plus(gate, floats(gate_bias, job.expert, 0).at[places.x]);
    up = plus(up, floats(up_bias, job.expert, 0).at[interleaved != 0 ? places.y : i]);
  }
  floats(hidden, row, 0).at[i] = activated(gate, up);
}

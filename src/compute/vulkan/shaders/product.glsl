// What the products share. The grid is tiles of weight rows, by tiles of tokens, by heads or jobs.
#extension GL_EXT_integer_dot_product : require
#include "jobs.glsl"
#include "weights.glsl"

layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
  Rows inputs, results;
  uint64_t weights, jobs, picks;
  uint rows, columns, tokens, row_bytes, head_rows;
};

// Rows and tokens past the last repeat it, so that no thread leaves before a barrier.
uint64_t weight_row(Job job, uint row) {
  return weights + job.weights + uint64_t(job.head * head_rows + min(row, rows - 1)) * row_bytes;
}

uint64_t input_row(Job job, uint token) {
  const uint row = job.first + min(token, job.count - 1), picked = Words(readable(picks, 4 * row, inputs)).at[0];
  return address_of(inputs, picks != 0 ? picked : row, job.head);
}

void put(Job job, uint token, uint row, float result) {
  if (token < job.count && row < rows) floats(results, job.first + token, job.head).at[row] = result;
}

int dot_of(uvec4 a, uvec4 b) {
  int sum = 0;
  [[unroll]] for (uint i = 0; i < 4; ++i) sum += dotPacked4x8EXT(int(a[i]), int(b[i]));
  return sum;
}

// The exact sums of a group's scaled codes and of its minimums, with an input as quantize.comp leaves it.
ivec2 sums_of(Group group, uvec4 low, uvec4 high, uvec4 rest) {
  const ivec2 dots = ivec2(dot_of(group.low, low), dot_of(group.high, high));
  const ivec2 scaled = kBlockGroups > 1 ? dots * group.scales : dots;
  const ivec2 offsets = kHasMinimum ? ivec2(rest.yz) * group.minimums : ivec2(0);
  return ivec2(scaled.x + scaled.y, offsets.x + offsets.y);
}

float add_block(float sum, ivec2 sums, vec2 factors, float input_scale) {
  const float product = times(float(sums.x), factors.x);
  return fused(kHasMinimum ? fused(float(sums.y), factors.y, product) : product, input_scale, sum);
}

// Float weights are summed in stretches of this many columns, and then the stretches.
const uint kStretch = 128;

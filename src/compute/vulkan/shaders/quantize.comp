// Rounds activations to int8, 32 for each thread. They take 48 bytes: the codes, the scale, and each half's sum.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"
#include "jobs.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Arguments {
  Rows values, results;
  uint64_t jobs;
  uint tokens, groups, groups_per_scale;
};

shared uint magnitudes[gl_WorkGroupSize.x];

void main() {
  const Job job = own_job(jobs, tokens, results);
  if (gl_WorkGroupID.y >= job.count) return;
  const uint thread = gl_LocalInvocationIndex, group = gl_GlobalInvocationID.x, row = job.first + gl_WorkGroupID.y;
  const uint64_t source = address_of(values, row, job.head) + 128 * min(group, groups - 1);
  uvec4 quads[8], highest = uvec4(0);
  [[unroll]] for (uint i = 0; i < 8; ++i) {
    quads[i] = LooseQuad(source + 16 * i).value;
    highest = max(highest, quads[i] & ~kSign);
  }
  magnitudes[thread] = max(max(highest.x, highest.y), max(highest.z, highest.w));
  barrier();
  if (group >= groups) return;
  uint bits = 0;
  for (uint i = 0; i < groups_per_scale; ++i) bits = max(bits, magnitudes[thread - thread % groups_per_scale + i]);
  const float largest = uintBitsToFloat(bits), factor = largest > 1e-30 ? divided(127, largest) : 0.0;

  uvec4 codes[2] = {uvec4(0), uvec4(0)};
  ivec2 sums = ivec2(0);
  [[unroll]] for (uint i = 0; i < 32; ++i) {
    const int code = int(roundEven(times(uintBitsToFloat(quads[i / 4][i % 4]), factor)));
    codes[i / 16][i / 4 % 4] |= (uint(code) & 255u) << (8 * (i % 4));
    sums[i / 16] += code;
  }
  Quads result = Quads(address_of(results, row, job.head) + 48 * group);
  result.at[0] = codes[0];
  result.at[1] = codes[1];
  result.at[2] = uvec4(floatBitsToUint(divided(largest, 127)), uvec2(sums), 0);
}

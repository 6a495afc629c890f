// Weights times a few tokens. Neighbouring threads read neighbouring stretches of a row, and leave their exact parts in
// shared memory. A thread for each result then adds those in order.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"
#include "product.glsl"

const uint kRows = 8, kParts = 16, kTokens = 4;

shared ivec2 parts[kParts][kRows * kTokens + 1];
shared vec2 factors[kParts][kRows + 1];
shared float input_scales[kParts][kTokens];

void leave_group(Job job, uint row, uint part, uint index, uint first_token) {
  const Group group = decode(weight_row(job, gl_WorkGroupID.x * kRows + row), index);
  factors[part][row] = group.factors;
  for (uint token = 0; token < min(kTokens, job.count - first_token); ++token) {
    Quads codes = Quads(input_row(job, first_token + token) + 48 * index);
    const uvec4 rest = codes.at[2];
    parts[part][token * kRows + row] = sums_of(group, codes.at[0], codes.at[1], rest);
    if (row == 0) input_scales[part][token] = uintBitsToFloat(rest.x);
  }
}

void leave_stretch(Job job, uint row, uint part, uint index, uint first_token) {
  const uint64_t source = weight_row(job, gl_WorkGroupID.x * kRows + row);
  uint64_t sources[kTokens];
  float sums[kTokens];
  [[unroll]] for (uint token = 0; token < kTokens; ++token) {
    sources[token] = input_row(job, first_token + token);
    sums[token] = 0;
  }
  for (uint column = index * kStretch; column < min(columns, (index + 1) * kStretch); column += 8) {
    float values[8];
    load_floats(source, column, values);
    [[unroll]] for (uint token = 0; token < kTokens; ++token) {
      if (first_token + token >= job.count) continue;
      [[unroll]] for (uint i = 0; i < 8; i += 4) {
        const vec4 four = uintBitsToFloat(LooseQuad(sources[token] + 4 * (column + i)).value);
        [[unroll]] for (uint j = 0; j < 4; ++j) sums[token] = fused(values[i + j], four[j], sums[token]);
      }
    }
  }
  [[unroll]] for (uint token = 0; token < kTokens; ++token) {
    parts[part][token * kRows + row].x = floatBitsToInt(sums[token]);
  }
}

void main() {
  const Job job = own_job(jobs, tokens, results);
  const uint thread = gl_LocalInvocationIndex, first_token = gl_WorkGroupID.y * kTokens;
  if (first_token >= job.count) return;
  prepare_codes();
  const uint count = kIsFloat ? (columns + kStretch - 1) / kStretch : columns / 32;
  const uint row = thread % kRows, token = thread / kRows;
  const bool adds = token < min(kTokens, job.count - first_token);
  float sum = 0;
  for (uint first = 0; first < count; first += kParts) {
    const uint index = first + thread % kParts;
    if (kIsFloat && index < count) leave_stretch(job, thread / kParts, thread % kParts, index, first_token);
    if (!kIsFloat && index < count) leave_group(job, thread / kParts, thread % kParts, index, first_token);
    barrier();
    for (uint part = 0; adds && part < min(kParts, count - first); part += kBlockGroups) {
      ivec2 sums = ivec2(0);
      for (uint i = 0; i < kBlockGroups; ++i) sums += parts[part + i][thread];
      sum = kIsFloat ? plus(sum, intBitsToFloat(sums.x))
                     : add_block(sum, sums, factors[part][row], input_scales[part][token]);
    }
    barrier();
  }
  if (adds) put(job, first_token + token, gl_WorkGroupID.x * kRows + row, sum);
}

// Weights times many tokens. A tile of each is decoded into shared memory, and every thread keeps 4 by 4 results.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"
#include "product.glsl"

const uint kRows = 64, kTokens = 32, kEach = 4, kRowThreads = kRows / kEach, kTokenThreads = kTokens / kEach;

// Two groups at a time of four and three quads, or 32 floats.
shared uvec4 weight_tile[8][kRows], input_tile[8][kTokens];

float totals[kEach][kEach];

uint row_of(uint i) { return gl_LocalInvocationIndex % kRowThreads + i * kRowThreads; }
uint token_of(uint j) { return gl_LocalInvocationIndex / kRowThreads + j * kTokenThreads; }

void multiply_codes(uint64_t weight_source, uint64_t input_source) {
  const uint thread = gl_LocalInvocationIndex, groups = columns / 32;
  ivec2 sums[kEach][kEach];
  [[unroll]] for (uint i = 0; i < kEach * kEach; ++i) sums[i / kEach][i % kEach] = ivec2(0);
  for (uint first = 0; first < groups; first += 2) {
    const Group own = decode(weight_source, min(first + thread % 2, groups - 1));
    weight_tile[4 * (thread % 2)][thread / 2] = own.low;
    weight_tile[4 * (thread % 2) + 1][thread / 2] = own.high;
    weight_tile[4 * (thread % 2) + 2][thread / 2] = uvec4(own.scales, own.minimums);
    weight_tile[4 * (thread % 2) + 3][thread / 2].xy = floatBitsToUint(own.factors);
    for (uint i = thread % 4; i < 3 * min(2, groups - first); i += 4) {
      input_tile[i][thread / 4] = Quads(input_source).at[3 * first + i];
    }
    barrier();
    for (uint part = 0; part < min(2, groups - first); ++part) {
      const bool ends_block = (first + part + 1) % kBlockGroups == 0;
      [[unroll]] for (uint i = 0; i < kEach; ++i) {
        const uint row = row_of(i);
        const ivec4 small = ivec4(weight_tile[4 * part + 2][row]);
        const Group group = Group(weight_tile[4 * part][row], weight_tile[4 * part + 1][row], small.xy, small.zw,
                                  uintBitsToFloat(weight_tile[4 * part + 3][row].xy));
        [[unroll]] for (uint j = 0; j < kEach; ++j) {
          const uint token = token_of(j);
          const uvec4 rest = input_tile[3 * part + 2][token];
          sums[i][j] += sums_of(group, input_tile[3 * part][token], input_tile[3 * part + 1][token], rest);
          if (!ends_block) continue;
          totals[i][j] = add_block(totals[i][j], sums[i][j], group.factors, uintBitsToFloat(rest.x));
          sums[i][j] = ivec2(0);
        }
      }
    }
    barrier();
  }
}

void multiply_floats(uint64_t weight_source, uint64_t input_source) {
  const uint thread = gl_LocalInvocationIndex;
  float sums[kEach][kEach] = totals;
  for (uint first = 0; first < columns; first += 32) {
    const uint quads = min(32, columns - first) / 4;
    for (uint quad = 2 * (thread % 2); quad < quads; quad += 4) {
      float values[8];
      load_floats(weight_source, first + 4 * quad, values);
      weight_tile[quad][thread / 2] = floatBitsToUint(vec4(values[0], values[1], values[2], values[3]));
      weight_tile[quad + 1][thread / 2] = floatBitsToUint(vec4(values[4], values[5], values[6], values[7]));
    }
    for (uint quad = thread % 4; quad < quads; quad += 4) {
      input_tile[quad][thread / 4] = LooseQuad(input_source + 4 * first + 16 * quad).value;
    }
    barrier();
    for (uint quad = 0; quad < quads; ++quad) {
      vec4 b[kEach];
      [[unroll]] for (uint j = 0; j < kEach; ++j) b[j] = uintBitsToFloat(input_tile[quad][token_of(j)]);
      [[unroll]] for (uint i = 0; i < kEach; ++i) {
        const vec4 a = uintBitsToFloat(weight_tile[quad][row_of(i)]);
        [[unroll]] for (uint k = 0; k < 4 * kEach; ++k) {
          sums[i][k / 4] = fused(a[k % 4], b[k / 4][k % 4], sums[i][k / 4]);
        }
      }
    }
    barrier();
    if ((first + 32) % kStretch != 0 && first + 32 < columns) continue;
    [[unroll]] for (uint i = 0; i < kEach * kEach; ++i) {
      totals[i / kEach][i % kEach] = plus(totals[i / kEach][i % kEach], sums[i / kEach][i % kEach]);
      sums[i / kEach][i % kEach] = 0;
    }
  }
}

void main() {
  const Job job = own_job(jobs, tokens, results);
  const uint first_row = gl_WorkGroupID.x * kRows, first_token = gl_WorkGroupID.y * kTokens;
  if (first_token >= job.count) return;
  prepare_codes();
  [[unroll]] for (uint i = 0; i < kEach * kEach; ++i) totals[i / kEach][i % kEach] = 0;
  const uint64_t weight_source = weight_row(job, first_row + gl_LocalInvocationIndex / 2);
  const uint64_t input_source = input_row(job, first_token + gl_LocalInvocationIndex / 4);
  if (kIsFloat) {
    multiply_floats(weight_source, input_source);
  } else {
    multiply_codes(weight_source, input_source);
  }
  [[unroll]] for (uint i = 0; i < kEach * kEach; ++i) {
    put(job, first_token + token_of(i % kEach), first_row + row_of(i / kEach), totals[i / kEach][i % kEach]);
  }
}

// Tokens times weights, a column for each thread. The inputs are not rounded.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"
#include "product.glsl"

const uint kTokens = 8;

float value_at(uint64_t row, uint column) {
  if (kType == F32) return Floats(row).at[column];
  if (kIsFloat) return widened(half_at(row + 2 * column));
  const Group group = decode(row, column / 32);
  const uint part = column / 16 % 2, word = (part == 0 ? group.low : group.high)[column / 4 % 4];
  const int code = bitfieldExtract(int(word), int(8 * (column % 4)), 8);
  const float value = times(times(group.factors.x, float(group.scales[part])), float(code));
  return kHasMinimum ? fused(group.factors.y, float(group.minimums[part]), value) : value;
}

void main() {
  prepare_codes();
  const Job job = own_job(jobs, tokens, results);
  const uint column = gl_GlobalInvocationID.x, first_token = gl_WorkGroupID.y * kTokens;
  if (column >= columns) return;
  float sums[kTokens];
  [[unroll]] for (uint i = 0; i < kTokens; ++i) sums[i] = 0;
  for (uint row = 0; row < rows; ++row) {
    const float value = value_at(weight_row(job, row), column);
    [[unroll]] for (uint i = 0; i < kTokens; ++i) {
      sums[i] = fused(Floats(input_row(job, first_token + i)).at[row], value, sums[i]);
    }
  }
  [[unroll]] for (uint i = 0; i < kTokens; ++i) {
    if (first_token + i < tokens) floats(results, first_token + i, job.head).at[column] = sums[i];
  }
}

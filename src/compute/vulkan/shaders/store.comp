// Puts rows into context pages, a block for each thread. Steps are in bytes.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"
#include "context.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Arguments {
  Rows values;
  Addresses pages;
  uint page_count, first_row, heads, size, block, type, head_step;
  uint offset, row_step, element_step;
  uint scale_offset, scale_row_step, scale_step;
  uint divides_by_stored_scale;
};

void main() {
  const uint blocks = size / block, head = gl_GlobalInvocationID.x / blocks, index = gl_GlobalInvocationID.x % blocks;
  if (head >= heads) return;
  const uint row = first_row + gl_WorkGroupID.y;
  const uint64_t page = pages.at[row / kPageRows % page_count] + head * head_step;
  Floats source = Floats(address_of(values, gl_WorkGroupID.y, head) + 4 * index * block);
  float run[32], factor = 0;
  [[unroll]] for (uint i = 0; i < run.length(); ++i) run[i] = source.at[min(i, block - 1)];
  if (type == kCodes) {
    uint bits = 0;
    [[unroll]] for (uint i = 0; i < run.length(); ++i) bits = max(bits, magnitude_bits(run[i]));
    const float largest = uintBitsToFloat(bits);
    const uint scale = to_half(divided(largest, 127));
    Half(page + scale_offset + row % kPageRows * scale_row_step + index * scale_step).value = uint16_t(scale);
    if (divides_by_stored_scale != 0 && scale > 0) factor = divided(1, from_half(scale));
    if (divides_by_stored_scale == 0 && largest > 1e-30) factor = divided(127, largest);
  }
  [[unroll]] for (uint i = 0; i < run.length(); ++i) {
    if (i == block) return;
    const uint64_t element = page + offset + row % kPageRows * row_step + (index * block + i) * element_step;
    const float value = run[i];
    if (type == kFloats) Floats(element).at[0] = value;
    if (type == kHalves) Half(element).value = uint16_t(to_half(value));
    if (type == kCodes) Byte(element).value = uint8_t(uint(int(roundEven(within(times(value, factor), -127, 127)))));
  }
}

// Memory is reached by address, so no binding range limits a buffer.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

layout(buffer_reference, buffer_reference_align = 1) buffer Byte { uint8_t value; };
layout(buffer_reference, buffer_reference_align = 2) buffer Half { uint16_t value; };
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Addresses { uint64_t at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Quads { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer LooseQuad { uvec4 value; };

// The strides count 32-bit words.
struct Rows {
  uint64_t address;
  uint row_stride, head_stride;
};

uint64_t address_of(Rows rows, uint row, uint head) {
  return rows.address + 4 * (uint64_t(row) * rows.row_stride + head * rows.head_stride);
}
Floats floats(Rows rows, uint row, uint head) { return Floats(address_of(rows, row, head)); }

// An address that can be read, outside any branch, even if `base` is absent. lavapipe makes a load that is the same for
// all threads also in a branch that none takes.
uint64_t readable(uint64_t base, uint64_t offset, Rows other) {
  return base != 0 ? base + offset : other.address & ~7ul;
}

uint byte_at(uint64_t address) { return uint(Byte(address).value); }
int signed_byte_at(uint64_t address) { return bitfieldExtract(int(byte_at(address)), 0, 8); }
uint half_at(uint64_t address) { return uint(Half(address).value); }

// At any address. It reads the rest of the last word too.
uvec4 sixteen_bytes_at(uint64_t address) {
  const uint lead = uint(address) & 3u;
  const uvec4 words = LooseQuad(address - lead).value;
  if (lead == 0) return words;
  return words >> (8 * lead) | uvec4(words.yzw, Words(address - lead).at[4]) << (32 - 8 * lead);
}

// The weight types, by their numbers in GGUF.
layout(constant_id = 0) const uint kType = 0;

const uint F32 = 0, F16 = 1, Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q2_K = 10, Q3_K = 11, Q4_K = 12,
           Q5_K = 13, Q6_K = 14, IQ4_NL = 20, IQ4_XS = 23, BF16 = 30, MXFP4 = 39, Q2_0 = 42;

const bool kIsFloat = kType == F32 || kType == F16 || kType == BF16;
const bool kHasMinimum = kType == Q4_1 || kType == Q5_1 || kType == Q2_K || kType == Q4_K || kType == Q5_K;
// How many groups have one exact integer sum.
const uint kBlockGroups = kType >= Q2_K && kType <= Q6_K || kType == IQ4_XS ? 8 : 1;

float widened(uint bits) { return kType == F16 ? from_half(bits) : uintBitsToFloat(bits << 16); }

// Eight values of a float type.
void load_floats(uint64_t row, uint column, out float values[8]) {
  const uint64_t address = row + column * (kType == F32 ? 4 : 2);
  const uvec4 first = sixteen_bytes_at(address), second = kType == F32 ? sixteen_bytes_at(address + 16) : first;
  [[unroll]] for (uint i = 0; i < 8; ++i) {
    values[i] = kType == F32 ? uintBitsToFloat(i < 4 ? first[i % 4] : second[i % 4])
                             : widened(first[i / 2] >> (16 * (i % 2)) & 0xFFFFu);
  }
}

// 32 columns of a quantised row, in halves. A value is factors.x * scale * code + factors.y * minimum.
struct Group {
  uvec4 low, high;  // signed bytes
  ivec2 scales, minimums;
  vec2 factors;
};

shared uint code_table[16];

// Every thread calls this before it decodes.
void prepare_codes() {
  if (kType != IQ4_NL && kType != IQ4_XS && kType != MXFP4) return;
  const int iq4[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  const int fp4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  const uint thread = gl_LocalInvocationIndex;
  if (thread < 16) code_table[thread] = uint(kType == MXFP4 ? fp4[thread] : iq4[thread]) & 255u;
  barrier();
}

uvec4 fields(uvec4 bytes, uint from, uint bits) { return bytes >> from & 0x01010101u * ((1u << bits) - 1); }
uvec4 less(uvec4 bytes, uint zero) { return ((bytes | 0x80808080u) - 0x01010101u * zero) ^ 0x80808080u; }
float half_float_at(uint64_t address) { return from_half(half_at(address)); }

uvec4 looked_up(uvec4 nibbles) {
  uvec4 codes = uvec4(0);
  [[unroll]] for (uint i = 0; i < 16; ++i) {
    codes[i / 4] |= code_table[nibbles[i / 4] >> (8 * (i % 4)) & 15u] << (8 * (i % 4));
  }
  return codes;
}

// 16 bytes that each hold values j and j + 16.
void unpack_nibbles(uint64_t address, inout Group group) {
  const uvec4 bytes = sixteen_bytes_at(address);
  const bool by_table = kType == IQ4_NL || kType == IQ4_XS || kType == MXFP4;
  group.low = by_table ? looked_up(bytes) : fields(bytes, 0, 4);
  group.high = by_table ? looked_up(bytes >> 4) : fields(bytes, 4, 4);
}

// Some bits of each of 32 bytes become bits of the codes.
void add_fields(uint64_t address, uint from, uint bits, uint to, inout Group group) {
  const bool is_aligned = kType == Q4_K || kType == Q5_K;
  group.low |= fields(is_aligned ? Quads(address).at[0] : sixteen_bytes_at(address), from, bits) << to;
  group.high |= fields(is_aligned ? Quads(address).at[1] : sixteen_bytes_at(address + 16), from, bits) << to;
}

uvec4 fifth_bits(uint sixteen) { return (uvec4(sixteen) >> uvec4(0, 4, 8, 12) & 15u) * 0x02040810u & 0x10101010u; }

uvec4 two_bit_codes(uint sixteen) {
  const uvec4 bytes = uvec4(sixteen) >> uvec4(0, 8, 16, 24) & 255u;
  return (bytes | bytes << 6 | bytes << 12 | bytes << 18) & 0x03030303u;
}

void decode_small_block(uint64_t row, uint index, inout Group group) {
  const uint bytes = kType == Q8_0 ? 34 : kType == MXFP4 ? 17 : kType == Q4_1 ? 20 : kType == Q5_0 ? 22
                   : kType == Q5_1 ? 24 : 18;
  const uint64_t block = row + bytes * (kType == Q2_0 ? index / 2 : index);
  group.factors.x = kType == MXFP4 ? uintBitsToFloat((max(byte_at(block), 1) - 1) << 23) : half_float_at(block);
  if (kHasMinimum) group.factors.y = half_float_at(block + 2);
  if (kType == Q8_0) {
    group.low = sixteen_bytes_at(block + 2);
    group.high = sixteen_bytes_at(block + 18);
  } else if (kType == Q2_0) {
    const uvec4 words = sixteen_bytes_at(block + 2);
    group.low = two_bit_codes(index % 2 == 0 ? words.x : words.z);
    group.high = two_bit_codes(index % 2 == 0 ? words.y : words.w);
  } else {
    unpack_nibbles(block + bytes - 16, group);
  }
  if (kType == Q5_0 || kType == Q5_1) {
    group.low |= fifth_bits(half_at(block + bytes - 20));
    group.high |= fifth_bits(half_at(block + bytes - 18));
  }
}

int q3_scale(uint64_t scales, uint index) {
  const uint low = byte_at(scales + index % 8) >> (4 * (index / 8)) & 15u;
  return int(low | (byte_at(scales + 8 + index % 4) >> (2 * (index / 4)) & 3u) << 4) - 32;
}

void decode_large_block(uint64_t row, uint index, inout Group group) {
  const uint bytes = kType == Q2_K ? 84 : kType == Q3_K ? 110 : kType == Q4_K ? 144 : kType == Q5_K ? 176
                   : kType == Q6_K ? 210 : 136;
  const uint64_t block = row + bytes * (index / 8);
  const uint place = index % 8;
  if (kType == Q4_K || kType == Q5_K) {
    const uvec4 head = Quads(block).at[0];
    const uvec3 own = head.yzw >> (8 * (place % 4)) & 255u;
    group.scales = ivec2(place < 4 ? own.x & 63u : own.z & 15u | own.x >> 6 << 4);
    group.minimums = ivec2(place < 4 ? own.y & 63u : own.z >> 4 | own.y >> 6 << 4);
    group.factors = vec2(from_half(head.x), -from_half(head.x >> 16));
    add_fields(block + bytes - 128 + 32 * (place / 2), 4 * (place % 2), 4, 0, group);
    if (kType == Q5_K) add_fields(block + 16, place, 1, 4, group);
  } else if (kType == Q6_K) {
    group.scales = ivec2(signed_byte_at(block + 192 + 2 * place), signed_byte_at(block + 193 + 2 * place));
    group.factors.x = half_float_at(block + 208);
    add_fields(block + 64 * (place / 4) + 32 * (place % 2), 4 * (place / 2 % 2), 4, 0, group);
    add_fields(block + 128 + 32 * (place / 4), 2 * (place % 4), 2, 4, group);
  } else if (kType == Q2_K) {
    const ivec2 own = ivec2(half_at(block + 2 * place)) >> ivec2(0, 8);
    group.scales = own & 15;
    group.minimums = own >> 4 & 15;
    group.factors = vec2(half_float_at(block + 80), -half_float_at(block + 82));
    add_fields(block + 16 + 32 * (place / 4), 2 * (place % 4), 2, 0, group);
  } else if (kType == Q3_K) {
    group.scales = ivec2(q3_scale(block + 96, 2 * place), q3_scale(block + 96, 2 * place + 1));
    group.factors.x = half_float_at(block + 108);
    add_fields(block + 32 + 32 * (place / 4), 2 * (place % 4), 2, 0, group);
    add_fields(block, place, 1, 2, group);
  } else {
    const uint first = Words(block).at[0];
    group.scales = ivec2(Words(block).at[1] >> (4 * place) & 15u | (first >> (16 + 2 * place) & 3u) << 4) - 32;
    group.factors.x = from_half(first);
    unpack_nibbles(block + 8 + 16 * place, group);
  }
}

Group decode(uint64_t row, uint index) {
  Group group = Group(uvec4(0), uvec4(0), ivec2(1), ivec2(1), vec2(0));
  if (kBlockGroups == 1) {
    decode_small_block(row, index, group);
  } else {
    decode_large_block(row, index, group);
  }
  const uint zero = kType == Q2_0 ? 1 : kType == Q3_K ? 4 : kType == Q4_0 ? 8 : kType == Q5_0 ? 16
                  : kType == Q6_K ? 32 : 0;
  if (zero == 0) return group;
  group.low = less(group.low, zero);
  group.high = less(group.high, zero);
  return group;
}

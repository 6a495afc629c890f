// What the IQ types share. A run of eight columns travels as one word of nibbles, each with three bits that name a
// level of the codebook and one for its sign. A byte shuffle then applies levels, signs and the zero point at once.
#if defined(PLIMSOLL_KERNELS_CODEBOOK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIMSOLL_KERNELS_CODEBOOK_INL_H
#undef PLIMSOLL_KERNELS_CODEBOOK_INL_H
#else
#define PLIMSOLL_KERNELS_CODEBOOK_INL_H
#endif

#include "kernels/entry_lookup-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

inline constexpr auto kSignNibbles = static_cast<int32_t>(0x88888888);

constexpr CodeTable signed_codes(const std::array<int8_t, 8>& levels, int divisor, int zero) {
  CodeTable codes{};
  for (size_t i = 0; i < levels.size(); ++i) {
    codes[i] = static_cast<uint8_t>(zero + levels[i] / divisor);
    codes[8 + i] = static_cast<uint8_t>(zero - levels[i] / divisor);
  }
  return codes;
}

// Only the sign bit of each nibble of `signs` counts.
HWY_INLINE void unpack_run(const CodeTable& table, Words levels, Words signs, Words* codes) {
  const Words nibbles = hn::OrAnd(levels, signs, hn::Set(kI32, kSignNibbles));
  codes[0] = look_up(table, byte_fields<0, 4>(nibbles));
  codes[1] = look_up(table, byte_fields<4, 4>(nibbles));
}

// Moves the eight bits of one byte to the sign bits of a run: bits 0, 1, 4 and 5 in the low half, the others in the
// high half. A multiplication makes both of a half's shifts, and the mask keeps them from colliding.
template <uint32_t kByte>
HWY_INLINE Words spread_signs(Words sign_bytes) {
  const Words bits = hn::And(pick_bytes<kByte, kByte, kByte, kByte>(sign_bytes), hn::Set(kI32, 0x00CC0033));
  return hn::BitCast(kI32, hn::Mul(hn::BitCast(kI16, bits), hn::BitCast(kI16, hn::Set(kI32, 0x01020408))));
}

// Four runs, with one byte of signs for each.
HWY_INLINE void unpack_group(const CodeTable& table, const FourWords& levels, Words sign_bytes, Words* codes) {
  unpack_run(table, levels.at[0], spread_signs<0>(sign_bytes), codes);
  unpack_run(table, levels.at[1], spread_signs<1>(sign_bytes), codes + 2);
  unpack_run(table, levels.at[2], spread_signs<2>(sign_bytes), codes + 4);
  unpack_run(table, levels.at[3], spread_signs<3>(sign_bytes), codes + 6);
}

// Gives each byte of seven signs the eighth, which makes the number of minus signs even.
HWY_INLINE Words with_even_signs(Words sign_bytes) {
  static constexpr CodeTable kIfOdd{0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0};
  return hn::Or(sign_bytes, look_up(kIfOdd, byte_fields<0, 4>(hn::Xor(sign_bytes, shift_right<4>(sign_bytes)))));
}

// Four fields of kBits that lie kStride bits apart, one to a byte.
template <int kBits, int kStride = kBits>
HWY_INLINE Words fields_to_bytes(Words fields) {
  constexpr int32_t kEvenBytes = ((1 << kBits) - 1) * 0x00010001;
  const Words halves = select_bits(0xFFFF, fields, hn::ShiftLeft<16 - 2 * kStride>(fields));
  return hn::OrAnd(hn::And(halves, hn::Set(kI32, kEvenBytes)), hn::ShiftLeft<8 - kStride>(halves),
                   hn::Set(kI32, kEvenBytes << 8));
}

// kBits bits of a word, from bit `from`, moved to bit kTo.
template <int kBits, int kTo = 0>
HWY_INLINE Words field(Words words, size_t from) {
  const int down = static_cast<int>(from) - kTo;
  const Words moved = down >= 0 ? hn::ShiftRightSame(words, down) : hn::ShiftLeftSame(words, -down);
  return hn::And(moved, hn::Set(kI32, ((1 << kBits) - 1) << kTo));
}

// A group's scale is twice the stored field, plus one.
template <int kBits>
HWY_INLINE Words odd_scale(Words words, size_t from) {
  return hn::Or(field<kBits, 1>(words, from), hn::Set(kI32, 1));
}

// kCount consecutive words of each row.
template <size_t kCount>
struct RowWords {
  HWY_INLINE RowWords(PanelReader& reader, size_t offset) {
    for (size_t first = 0; first < kCount; first += 4) {
      const FourWords words = reader.read(offset + 4 * first);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) at[first + i] = words.at[i];
    }
  }

  Words at[kCount];
};

HWY_INLINE Floats divided(Floats scale, float power_of_two) { return hn::Mul(scale, hn::Set(kF32, 1 / power_of_two)); }

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

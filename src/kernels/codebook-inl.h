// What the IQ types share. A run of eight columns travels as one word of nibbles: byte j holds column j below column
// j + 4, each as three bits that name a level of the codebook and one for its sign. So a run takes one gather, and
// a byte shuffle then gives it levels, signs and the zero point at once.
#if defined(PLIMSOLL_KERNELS_CODEBOOK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIMSOLL_KERNELS_CODEBOOK_INL_H
#undef PLIMSOLL_KERNELS_CODEBOOK_INL_H
#else
#define PLIMSOLL_KERNELS_CODEBOOK_INL_H
#endif

#include "kernels/code_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

inline constexpr auto kSignNibbles = static_cast<int32_t>(0x88888888);

template <const auto& kBook>
inline constexpr auto kEntryNibbles = [] {
  std::array<int32_t, kBook.entries.size()> words{};
  for (size_t entry = 0; entry < words.size(); ++entry) {
    for (size_t i = 0; i < kBook.kValues; ++i) {
      words[entry] |= static_cast<int32_t>(kBook.level_index(entry, i) << (i % 4 * 8 + i / 4 * 4));
    }
  }
  return words;
}();

template <const auto& kBook>
HWY_INLINE Words entry_nibbles(Words entries) {
  return hn::GatherIndex(kI32, kEntryNibbles<kBook>.data(), entries);
}

// For the codebooks whose entries have four values.
template <const auto& kBook>
HWY_INLINE Words entry_nibbles(Words first_entries, Words second_entries) {
  return hn::Or(entry_nibbles<kBook>(first_entries), hn::ShiftLeft<4>(entry_nibbles<kBook>(second_entries)));
}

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

// From four fields of seven bits.
HWY_INLINE Words packed_sign_bytes(Words fields) {
  const Words halves = hn::BitwiseIfThenElse(hn::Set(kI32, 0xFFFF), fields, hn::ShiftLeft<2>(fields));
  const Words even_bytes = hn::And(halves, hn::Set(kI32, 0x007F007F));
  return with_even_signs(hn::OrAnd(even_bytes, hn::ShiftLeft<1>(halves), hn::Set(kI32, 0x7F007F00)));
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

// Turning 4-bit numbers into unsigned weight codes through a table.
#if defined(PLIMSOLL_KERNELS_CODE_TABLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIMSOLL_KERNELS_CODE_TABLE_INL_H
#undef PLIMSOLL_KERNELS_CODE_TABLE_INL_H
#else
#define PLIMSOLL_KERNELS_CODE_TABLE_INL_H
#endif

#include <array>

#include "kernels/codebooks.h"
#include "kernels/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

using CodeTable = std::array<uint8_t, 16>;

constexpr CodeTable code_table(const std::array<int8_t, 16>& values, int zero) {
  CodeTable codes{};
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<uint8_t>(values[i] + zero);
  return codes;
}

inline constexpr CodeTable kIq4Codes = code_table(kIq4Values, 128);

// Every byte of `nibbles` is below 16.
HWY_INLINE Words look_up(const CodeTable& table, Words nibbles) {
  return hn::BitCast(kI32, hn::TableLookupBytes(hn::LoadDup128(kU8, table.data()), hn::BitCast(kU8, nibbles)));
}

// 16 bytes that each hold values j and j + 16.
HWY_INLINE void look_up_32_nibbles(const CodeTable& table, const FourWords& nibbles, Words* codes) {
  PLIMSOLL_UNROLL
  for (size_t i = 0; i < 4; ++i) {
    codes[i] = look_up(table, byte_fields<0, 4>(nibbles.at[i]));
    codes[4 + i] = look_up(table, byte_fields<4, 4>(nibbles.at[i]));
  }
}

// Bytes kA, kB, kC and kD of each word.
template <uint32_t kA, uint32_t kB, uint32_t kC, uint32_t kD>
HWY_INLINE Words pick_bytes(Words words) {
  constexpr uint32_t kFirst = kA | kB << 8 | kC << 16 | kD << 24, kNext = 0x04040404;
  const auto places = hn::Dup128VecFromValues(kU32, kFirst, kFirst + kNext, kFirst + 2 * kNext, kFirst + 3 * kNext);
  return hn::BitCast(kI32, hn::TableLookupBytes(hn::BitCast(kU8, words), hn::BitCast(kU8, places)));
}

// Of two bytes that each come twice, the low nibble and then the high one.
HWY_INLINE Words low_then_high(Words doubled_bytes) {
  return hn::OrAnd(hn::And(doubled_bytes, hn::Set(kI32, 0x000F000F)), shift_right<4>(doubled_bytes),
                   hn::Set(kI32, 0x0F000F00));
}

// 2 to the power of (exponent - 128); the two smallest are subnormal.
HWY_INLINE Floats mxfp4_scale(Words exponent) {
  const Words one = hn::Set(kI32, 1), normal = hn::ShiftLeft<23>(hn::Sub(exponent, one));
  return hn::BitCast(kF32, hn::IfThenElse(hn::Gt(exponent, one), normal, hn::ShiftLeft<21>(hn::Add(exponent, one))));
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

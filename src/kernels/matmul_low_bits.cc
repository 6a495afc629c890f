// The K-quants of two and three bits, and IQ4_XS.
#include "kernels/matmul_schemes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_low_bits.cc"
#include <hwy/foreach_target.h>

#include "kernels/block256-inl.h"
#include "kernels/code_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

// 16 of the 64 bytes of 2-bit fields. They hold 16 columns in each of four groups of 32; this gives the first.
HWY_INLINE Words* unpack_two_bits(const FourWords& fields, size_t part, Words* block_codes) {
  Words* codes = block_codes + 32 * (part / 2) + 4 * (part % 2);
  PLIMSOLL_UNROLL
  for (size_t i = 0; i < 4; ++i) {
    codes[i] = byte_fields<0, 2>(fields.at[i]);
    codes[8 + i] = byte_fields<2, 2>(fields.at[i]);
    codes[16 + i] = byte_fields<4, 2>(fields.at[i]);
    codes[24 + i] = byte_fields<6, 2>(fields.at[i]);
  }
  return codes;
}

struct Q2KType {
  using Scheme = Block256Scheme<3, 16, true>;
  static constexpr WeightType kType = WeightType::Q2_K;
  static constexpr size_t kReads = 6;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    const FourWords groups = reader.read(0);
    PLIMSOLL_UNROLL
    for (size_t group = 0; group < 16; group += 2) {
      const Words scales = byte_fields<0, 4>(groups.at[group / 4]), minimums = byte_fields<4, 4>(groups.at[group / 4]);
      panel.group_scales[group] = Scheme::Sum::operand(unsigned_byte(scales, group % 4));
      panel.group_scales[group + 1] = Scheme::Sum::operand(unsigned_byte(scales, group % 4 + 1));
      panel.offset_pairs[group / 2] =
          pair_of(unsigned_byte(minimums, group % 4), unsigned_byte(minimums, group % 4 + 1));
    }
    for (size_t part = 0; part < 4; ++part) unpack_two_bits(reader.read(16 + 16 * part), part, panel.codes);
    const Words factors = reader.read(68).at[3];
    panel.scale = low_f16(factors);
    panel.minimum_scale = high_f16(factors);
  }
};

struct Q3KType {
  using Scheme = Block256Scheme<7, 16, false>;
  static constexpr WeightType kType = WeightType::Q3_K;
  static constexpr size_t kReads = 8;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    for (size_t half = 0; half < 2; ++half) {
      FourWords third_bits = reader.read(16 * half);
      for (size_t part = half; part < 4; part += 2) {
        Words* codes = unpack_two_bits(reader.read(32 + 16 * part), part, panel.codes);
        PLIMSOLL_UNROLL
        for (size_t i = 0; i < 4; ++i) {
          codes[i] = hn::Or(codes[i], byte_fields<0, 1, 2>(third_bits.at[i]));
          codes[8 + i] = hn::Or(codes[8 + i], byte_fields<1, 1, 2>(third_bits.at[i]));
          codes[16 + i] = hn::Or(codes[16 + i], byte_fields<2, 1, 2>(third_bits.at[i]));
          codes[24 + i] = hn::Or(codes[24 + i], byte_fields<3, 1, 2>(third_bits.at[i]));
          third_bits.at[i] = shift_right<4>(third_bits.at[i]);
        }
      }
    }
    unpack_scales(reader.read(92), panel);
    panel.scale = high_f16(reader.read(94).at[3]);
  }

  // The last three words: 16 scales of six bits, each 32 too large.
  static HWY_INLINE void unpack_scales(const FourWords& packed, Scheme::Panel& panel) {
    const Words scales[4] = {hn::Or(byte_fields<0, 4>(packed.at[1]), byte_fields<0, 2, 4>(packed.at[3])),
                             hn::Or(byte_fields<0, 4>(packed.at[2]), byte_fields<2, 2, 4>(packed.at[3])),
                             hn::Or(byte_fields<4, 4>(packed.at[1]), byte_fields<4, 2, 4>(packed.at[3])),
                             hn::Or(byte_fields<4, 4>(packed.at[2]), byte_fields<6, 2, 4>(packed.at[3]))};
    PLIMSOLL_UNROLL
    for (size_t group = 0; group < 16; group += 2) {
      const Words four = hn::BitCast(kI32, hn::Sub(hn::BitCast(kI8, scales[group / 4]), hn::Set(kI8, 32)));
      Scheme::set_scales(panel, group / 2, signed_byte(four, group % 4), signed_byte(four, group % 4 + 1), 4);
    }
  }
};

struct Iq4XsType {
  using Scheme = Block256Scheme<255, 32, false>;
  static constexpr WeightType kType = WeightType::IQ4_XS;
  static constexpr size_t kReads = 9;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    const FourWords head = reader.read(0);
    panel.scale = low_f16(head.at[0]);
    Words low_bits = head.at[1], high_bits = shift_right<12>(head.at[0]);
    for (size_t group = 0; group < 8; ++group) {
      const Words six_bits = hn::OrAnd(hn::And(low_bits, hn::Set(kI32, 15)), high_bits, hn::Set(kI32, 48));
      const Words scale = hn::Sub(six_bits, hn::Set(kI32, 32));
      Scheme::set_scales(panel, group, scale, scale, 128);
      look_up_32_nibbles(kIq4Codes, reader.read(8 + 16 * group), panel.codes + 8 * group);
      low_bits = shift_right<4>(low_bits);
      high_bits = shift_right<2>(high_bits);
    }
  }
};

}  // namespace

void multiply_low_bits(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  multiply_any_of<Q2KType, Q3KType, Iq4XsType>(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll::PLIMSOLL_PRODUCTS {

HWY_EXPORT(multiply_low_bits);

void matmul_low_bits(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_low_bits)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::PLIMSOLL_PRODUCTS
#endif

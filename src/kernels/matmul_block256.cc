// The K-quants.
#include "kernels/matmul_schemes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_block256.cc"
#include <hwy/foreach_target.h>

#include "kernels/block256-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

// The first 16 bytes of Q4_K and Q5_K: two f16 scales, then eight scales and eight minimums of 6 bits.
template <class Scheme>
HWY_INLINE void unpack_scales_and_minimums(const FourWords& head, typename Scheme::Panel& panel) {
  panel.scale = low_f16(head.at[0]);
  panel.minimum_scale = high_f16(head.at[0]);
  const Words scales[2] = {byte_fields<0, 6>(head.at[1]),
                           hn::Or(byte_fields<0, 4>(head.at[3]), byte_fields<6, 2, 4>(head.at[1]))};
  const Words minimums[2] = {byte_fields<0, 6>(head.at[2]),
                             hn::Or(byte_fields<4, 4>(head.at[3]), byte_fields<6, 2, 4>(head.at[2]))};
  PLIMSOLL_UNROLL
  for (size_t group = 0; group < 8; ++group) {
    panel.group_scales[group] = Scheme::Sum::operand(unsigned_byte(scales[group / 4], group % 4));
    const Words minimum = unsigned_byte(minimums[group / 4], group % 4);
    panel.offset_pairs[group] = pair_of(minimum, minimum);
  }
}

struct Q4KType {
  using Scheme = Block256Scheme<15, 32, true>;
  static constexpr WeightType kType = WeightType::Q4_K;
  static constexpr size_t kReads = 9;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    unpack_scales_and_minimums<Scheme>(reader.read(0), panel);
    for (size_t part = 0; part < 8; ++part) {
      const FourWords nibbles = reader.read(16 + 16 * part);
      Words* codes = panel.codes + 16 * (part / 2) + 4 * (part % 2);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        codes[i] = byte_fields<0, 4>(nibbles.at[i]);
        codes[8 + i] = byte_fields<4, 4>(nibbles.at[i]);
      }
    }
  }
};

struct Q5KType {
  using Scheme = Block256Scheme<31, 32, true>;
  static constexpr WeightType kType = WeightType::Q5_K;
  static constexpr size_t kReads = 11;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    unpack_scales_and_minimums<Scheme>(reader.read(0), panel);
    for (size_t half = 0; half < 2; ++half) {
      FourWords fifth_bits = reader.read(16 + 16 * half);
      for (size_t pair = 0; pair < 4; ++pair) {
        const FourWords nibbles = reader.read(48 + 32 * pair + 16 * half);
        Words* codes = panel.codes + 16 * pair + 4 * half;
        PLIMSOLL_UNROLL
        for (size_t i = 0; i < 4; ++i) {
          codes[i] = hn::Or(byte_fields<0, 4>(nibbles.at[i]), byte_fields<0, 1, 4>(fifth_bits.at[i]));
          codes[8 + i] = hn::Or(byte_fields<4, 4>(nibbles.at[i]), byte_fields<1, 1, 4>(fifth_bits.at[i]));
          fifth_bits.at[i] = shift_right<2>(fifth_bits.at[i]);
        }
      }
    }
  }
};

struct Q6KType {
  using Scheme = Block256Scheme<63, 16, false>;
  static constexpr WeightType kType = WeightType::Q6_K;
  static constexpr size_t kReads = 14;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    for (size_t part = 0; part < 4; ++part) {
      const size_t low_bits = 64 * (part / 2) + 16 * (part % 2);
      const FourWords first = reader.read(low_bits), second = reader.read(low_bits + 32);
      const FourWords top = reader.read(128 + 16 * part);
      Words* codes = panel.codes + 32 * (part / 2) + 4 * (part % 2);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        codes[i] = hn::Or(byte_fields<0, 4>(first.at[i]), byte_fields<0, 2, 4>(top.at[i]));
        codes[8 + i] = hn::Or(byte_fields<0, 4>(second.at[i]), byte_fields<2, 2, 4>(top.at[i]));
        codes[16 + i] = hn::Or(byte_fields<4, 4>(first.at[i]), byte_fields<4, 2, 4>(top.at[i]));
        codes[24 + i] = hn::Or(byte_fields<4, 4>(second.at[i]), byte_fields<6, 2, 4>(top.at[i]));
      }
    }
    const FourWords scales = reader.read(192);
    PLIMSOLL_UNROLL
    for (size_t pair = 0; pair < 8; ++pair) {
      const Words even = signed_byte(scales.at[pair / 2], 2 * (pair % 2));
      const Words odd = signed_byte(scales.at[pair / 2], 2 * (pair % 2) + 1);
      panel.group_scales[2 * pair] = Scheme::Sum::operand(even);
      panel.group_scales[2 * pair + 1] = Scheme::Sum::operand(odd);
      panel.offset_pairs[pair] = hn::BitCast(kI32, hn::Mul(hn::BitCast(kI16, pair_of(even, odd)), hn::Set(kI16, -32)));
    }
    panel.scale = high_f16(reader.read(194).at[3]);
  }
};

}  // namespace

void multiply_block256(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  multiply_any_of<Q4KType, Q5KType, Q6KType>(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(multiply_block256);

void matmul_block256(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_block256)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll
#endif

// The IQ types of one to three bits, whose runs of four or eight values are entries of a codebook.
#include "kernels/matmul_schemes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_codebook.cc"
#include <hwy/foreach_target.h>

#include "kernels/block256-inl.h"
#include "kernels/codebook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

// Values are counted in eighths, and the sign says which way a run is shifted by one.
struct Iq1Type {
  using Scheme = Block256Scheme<18, 16, false>;
  static constexpr size_t kReads = 4;
  static constexpr int16_t kZero = 9;
  static constexpr CodeTable kCodes = code_table({-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7}, kZero);

  static HWY_INLINE Words all_bits_from(Words words, size_t bit) {
    return hn::BroadcastSignBit(hn::ShiftLeftSame(words, static_cast<int>(31 - bit)));
  }
};

struct Iq1SType : Iq1Type {
  static constexpr WeightType kType = WeightType::IQ1_S;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    panel.scale = divided(low_f16(reader.read(0).at[0]), 8);
    const RowWords<12> words(reader, 2);
    for (size_t group = 0; group < 8; ++group) {
      const Words rest = field<16>(words.at[8 + group / 2], 16 * (group % 2)), scale = odd_scale<3>(rest, 12);
      Scheme::set_scales(panel, group, scale, scale, kZero);
      FourWords levels{};
      look_up_entries<kIq1Codebook>({words.at[group], fields_to_bytes<3>(rest)}, levels.at);
      PLIMSOLL_UNROLL
      for (size_t run = 0; run < 4; ++run) {
        unpack_run(kCodes, levels.at[run], all_bits_from(rest, 15), panel.codes + 8 * group + 2 * run);
      }
    }
  }
};

struct Iq1MType : Iq1Type {
  static constexpr WeightType kType = WeightType::IQ1_M;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    const RowWords<12> words(reader, 0);
    const FourWords tail = reader.read(40);
    const Words low_byte = hn::Or(field<4>(tail.at[2], 12), field<4, 4>(tail.at[2], 28));
    panel.scale = divided(low_f16(hn::Or3(low_byte, field<4, 8>(tail.at[3], 12), field<4, 12>(tail.at[3], 28))), 8);
    for (size_t group = 0; group < 8; ++group) {
      const Words scales = field<6>(tail.at[2 + group / 4], group % 4 / 2 * 16 + group % 2 * 6);
      Scheme::set_scales(panel, group, odd_scale<3>(scales, 0), odd_scale<3>(scales, 3), kZero);
      const Words rest = field<16>(words.at[8 + group / 2], 16 * (group % 2));
      FourWords levels{};
      look_up_entries<kIq1Codebook>({words.at[group], fields_to_bytes<3, 4>(rest)}, levels.at);
      PLIMSOLL_UNROLL
      for (size_t run = 0; run < 4; ++run) {
        unpack_run(kCodes, levels.at[run], all_bits_from(rest, 4 * run + 3), panel.codes + 8 * group + 2 * run);
      }
    }
  }
};

// The three codebooks have the same levels.
struct Iq2Type {
  using Scheme = Block256Scheme<86, 16, false>;
  static constexpr int16_t kZero = 43;
  static constexpr CodeTable kCodes = signed_codes(kIq2XsCodebook.levels, 1, kZero);

  static HWY_INLINE void unpack_scale_nibbles(Words first, Words second, Scheme::Panel& panel) {
    for (size_t half = 0; half < 2; ++half) {
      const Words nibbles = half == 0 ? first : second, ones = hn::Set(kI32, 0x01010101);
      const Words even = hn::Or(byte_fields<0, 4, 1>(nibbles), ones), odd = hn::Or(byte_fields<4, 4, 1>(nibbles), ones);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i)
        Scheme::set_scales(panel, 4 * half + i, unsigned_byte(even, i), unsigned_byte(odd, i), kZero);
    }
  }
};

struct Iq2XxsType : Iq2Type {
  static constexpr WeightType kType = WeightType::IQ2_XXS;
  static constexpr size_t kReads = 5;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    panel.scale = divided(low_f16(reader.read(0).at[0]), 8);
    const RowWords<16> words(reader, 2);
    for (size_t group = 0; group < 8; ++group) {
      const Words entries = words.at[2 * group], rest = words.at[2 * group + 1], scale = odd_scale<4>(rest, 28);
      Scheme::set_scales(panel, group, scale, scale, kZero);
      FourWords levels{};
      look_up_entries<kIq2XxsCodebook>({entries, hn::Zero(kI32)}, levels.at);
      unpack_group(kCodes, levels, with_even_signs(fields_to_bytes<7>(rest)), panel.codes + 8 * group);
    }
  }
};

struct Iq2XsType : Iq2Type {
  static constexpr WeightType kType = WeightType::IQ2_XS;
  static constexpr size_t kReads = 6;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    panel.scale = divided(low_f16(reader.read(0).at[0]), 8);
    const RowWords<16> words(reader, 2);
    const FourWords tail = reader.read(58);
    unpack_scale_nibbles(tail.at[2], tail.at[3], panel);
    for (size_t group = 0; group < 8; ++group) {
      const Words front = words.at[2 * group], back = words.at[2 * group + 1];
      const Words numbers = hn::Set(kI32, 0x01FF01FF);
      FourWords levels{};
      look_up_entry_pairs<kIq2XsCodebook>(hn::And(front, numbers), hn::And(back, numbers), levels.at);
      const auto top_bits = [](Words pair)
                                HWY_ATTR { return hn::ShiftRight<9>(hn::BitCast(hn::ScalableTag<uint16_t>(), pair)); };
      const Words signs = hn::BitCast(kI32, hn::Or(top_bits(front), hn::ShiftLeft<8>(top_bits(back))));
      unpack_group(kCodes, levels, pick_bytes<0, 2, 1, 3>(with_even_signs(signs)), panel.codes + 8 * group);
    }
  }
};

struct Iq2SType : Iq2Type {
  static constexpr WeightType kType = WeightType::IQ2_S;
  static constexpr size_t kReads = 6;

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    panel.scale = divided(low_f16(reader.read(0).at[0]), 8);
    const RowWords<20> words(reader, 2);
    unpack_scale_nibbles(words.at[18], words.at[19], panel);
    for (size_t group = 0; group < 8; ++group) {
      const Words high_bits = unsigned_byte(words.at[16 + group / 4], group % 4);
      FourWords levels{};
      look_up_entries<kIq2SCodebook>({words.at[group], fields_to_bytes<2>(high_bits)}, levels.at);
      unpack_group(kCodes, levels, words.at[8 + group], panel.codes + 8 * group);
    }
  }
};

// Its levels are all even, and halving them lets more products share a 16-bit sum.
struct Iq3XxsType {
  using Scheme = Block256Scheme<62, 32, false>;
  static constexpr WeightType kType = WeightType::IQ3_XXS;
  static constexpr size_t kReads = 7;
  static constexpr int16_t kZero = 31;
  static constexpr CodeTable kCodes = signed_codes(kIq3XxsCodebook.levels, 2, kZero);

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    panel.scale = divided(low_f16(reader.read(0).at[0]), 2);
    const RowWords<24> words(reader, 2);
    for (size_t group = 0; group < 8; ++group) {
      const Words rest = words.at[16 + group], scale = odd_scale<4>(rest, 28);
      Scheme::set_scales(panel, group, scale, scale, kZero);
      FourWords levels{};
      look_up_entries<kIq3XxsCodebook>({words.at[2 * group], hn::Zero(kI32)}, levels.at);
      look_up_entries<kIq3XxsCodebook>({words.at[2 * group + 1], hn::Zero(kI32)}, levels.at + 2);
      unpack_group(kCodes, levels, with_even_signs(fields_to_bytes<7>(rest)), panel.codes + 8 * group);
    }
  }
};

struct Iq3SType {
  using Scheme = Iq3XxsType::Scheme;
  static constexpr WeightType kType = WeightType::IQ3_S;
  static constexpr size_t kReads = 9;
  static constexpr int16_t kZero = 15;
  static constexpr CodeTable kCodes = signed_codes(kIq3SCodebook.levels, 1, kZero);

  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, Scheme::Panel& panel) {
    panel.scale = low_f16(reader.read(0).at[0]);
    const RowWords<20> words(reader, 2);
    const RowWords<8> signs(reader, 74);
    const Words scales = reader.read(94).at[3];
    for (size_t group = 0; group < 8; ++group) {
      const Words scale = odd_scale<4>(scales, 4 * group);
      Scheme::set_scales(panel, group, scale, scale, kZero);
      const Words high_bits = unsigned_byte(words.at[16 + group / 4], group % 4);
      FourWords levels{};
      look_up_entries<kIq3SCodebook>({words.at[2 * group], fields_to_bytes<1>(high_bits)}, levels.at);
      look_up_entries<kIq3SCodebook>({words.at[2 * group + 1], fields_to_bytes<1>(shift_right<4>(high_bits))},
                                     levels.at + 2);
      unpack_group(kCodes, levels, signs.at[group], panel.codes + 8 * group);
    }
  }
};

}  // namespace

void multiply_codebook(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  multiply_any_of<Iq1SType, Iq1MType, Iq2XxsType, Iq2XsType, Iq2SType, Iq3XxsType, Iq3SType>(weights, inputs, out,
                                                                                             out_stride);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll::PLIMSOLL_PRODUCTS {

HWY_EXPORT(multiply_codebook);

void matmul_codebook(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_codebook)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::PLIMSOLL_PRODUCTS
#endif

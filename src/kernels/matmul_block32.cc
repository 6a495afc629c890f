// GGUF's types with blocks of 32 or 64.
#include "kernels/matmul_schemes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_block32.cc"
#include <hwy/foreach_target.h>

#include "kernels/block32-inl.h"
#include "kernels/code_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

struct Q8Type {
  using Scheme = Block32Scheme<255, 128>;
  static constexpr WeightType kType = WeightType::Q8_0;
  static constexpr size_t kReads = 24;

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, Scheme::Panel& panel) {
    const Words sign_bits = hn::BitCast(kI32, hn::Set(kU8, 0x80));
    for (size_t b = 0; b < columns / 32; ++b) {
      Scheme::Block& block = panel.blocks[b];
      block.scale = low_f16(reader.read(34 * b).at[0]);
      const FourWords front = reader.read(34 * b + 2), back = reader.read(34 * b + 18);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        block.codes[i] = hn::Xor(front.at[i], sign_bits);
        block.codes[4 + i] = hn::Xor(back.at[i], sign_bits);
      }
    }
  }
};

// Four bits of `bits`, from bit `first`, as bit 4 of each of four bytes.
HWY_INLINE Words fifth_bits(Words bits, size_t first) {
  const Words four = hn::And(hn::ShiftRightSame(bits, static_cast<int>(first)), hn::Set(kI32, 15));
  return hn::And(hn::Mul(four, hn::Set(kI32, 0x02040810)), hn::Set(kI32, 0x10101010));
}

// A scale, perhaps a minimum, perhaps 32 fifth bits, and 16 bytes that each hold values j and j + 16.
template <WeightType kNibbleType, int kBits, bool kHasMinimum>
struct NibbleType {
  using Scheme = Block32Scheme<(1 << kBits) - 1, kHasMinimum ? 0 : 1 << (kBits - 1)>;
  static constexpr WeightType kType = kNibbleType;
  static constexpr size_t kReads = 16;
  static constexpr size_t kBlockBytes = info(kType).block_bytes;

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, typename Scheme::Panel& panel) {
    for (size_t b = 0; b < columns / 32; ++b) {
      auto& block = panel.blocks[b];
      const FourWords head = reader.read(kBlockBytes * b), nibbles = reader.read(kBlockBytes * (b + 1) - 16);
      block.scale = low_f16(head.at[0]);
      if constexpr (kHasMinimum) block.minimum = high_f16(head.at[0]);
      const Words bits = kHasMinimum ? head.at[1] : pair_of(shift_right<16>(head.at[0]), head.at[1]);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        const Words low = byte_fields<0, 4>(nibbles.at[i]), high = byte_fields<4, 4>(nibbles.at[i]);
        block.codes[i] = kBits == 4 ? low : hn::Or(low, fifth_bits(bits, 4 * i));
        block.codes[4 + i] = kBits == 4 ? high : hn::Or(high, fifth_bits(bits, 16 + 4 * i));
      }
    }
  }
};

struct Iq4NlType {
  using Scheme = Q8Type::Scheme;
  static constexpr WeightType kType = WeightType::IQ4_NL;
  static constexpr size_t kReads = 16;

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, Scheme::Panel& panel) {
    for (size_t b = 0; b < columns / 32; ++b) {
      panel.blocks[b].scale = low_f16(reader.read(18 * b).at[0]);
      look_up_32_nibbles(kIq4Codes, reader.read(18 * b + 2), panel.blocks[b].codes);
    }
  }
};

struct Mxfp4Type {
  using Scheme = Block32Scheme<31, 16>;
  static constexpr WeightType kType = WeightType::MXFP4;
  static constexpr size_t kReads = 16;
  static constexpr CodeTable kCodes = code_table(kFp4Values, 16);

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, Scheme::Panel& panel) {
    for (size_t b = 0; b < columns / 32; ++b) {
      panel.blocks[b].scale = mxfp4_scale(unsigned_byte(reader.read(17 * b).at[0], 0));
      look_up_32_nibbles(kCodes, reader.read(17 * b + 1), panel.blocks[b].codes);
    }
  }
};

// Four scales, and for each 8 bytes that hold values j and j + 8.
struct Nvfp4Type {
  using Scheme = Block32Scheme<31, 16, 16>;
  static constexpr WeightType kType = WeightType::NVFP4;
  static constexpr size_t kReads = 12;

  // Half of an E4M3 number, as the codes are twice their values. Its bits fit those of a 16-bit float.
  static HWY_INLINE Floats scale_of(Words code) {
    const Words bits = hn::IfThenZeroElse(hn::Eq(code, hn::Set(kI32, 0x7F)), hn::And(code, hn::Set(kI32, 0x7F)));
    return hn::Mul(low_f16(hn::ShiftLeft<7>(bits)), hn::Set(kF32, 128));
  }

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, Scheme::Panel& panel) {
    for (size_t b = 0; b < columns / 64; ++b) {
      const Words scales = reader.read(36 * b).at[0];
      PLIMSOLL_UNROLL
      for (size_t half = 0; half < 2; ++half) {
        const FourWords nibbles = reader.read(36 * b + 4 + 16 * half);
        PLIMSOLL_UNROLL
        for (size_t i = 0; i < 4; ++i) {
          Scheme::Block& block = panel.blocks[4 * b + 2 * half + i / 2];
          if (i % 2 == 0) block.scale = scale_of(unsigned_byte(scales, 2 * half + i / 2));
          block.codes[i % 2] = look_up(Mxfp4Type::kCodes, byte_fields<0, 4>(nibbles.at[i]));
          block.codes[2 + i % 2] = look_up(Mxfp4Type::kCodes, byte_fields<4, 4>(nibbles.at[i]));
        }
      }
    }
  }
};

// Swaps the bits under `mask` with those kShift above them.
template <int kShift>
HWY_INLINE Words swap_bits(Words words, int32_t mask) {
  const Words differing = hn::And(hn::Xor(words, shift_right<kShift>(words)), hn::Set(kI32, mask));
  return hn::Xor3(words, differing, hn::ShiftLeft<kShift>(differing));
}

// A scale, and 16 bytes that each hold four neighbouring values.
struct Q2Type {
  using Scheme = Block32Scheme<3, 1>;
  static constexpr WeightType kType = WeightType::Q2_0;
  static constexpr size_t kReads = 8;

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, Scheme::Panel& panel) {
    for (size_t b = 0; b < columns / 64; ++b) {
      panel.blocks[2 * b].scale = panel.blocks[2 * b + 1].scale = low_f16(reader.read(18 * b).at[0]);
      const FourWords packed = reader.read(18 * b + 2);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        // Transposed, a word has neighbours in the same bits of its four bytes.
        const Words word = swap_bits<12>(swap_bits<6>(packed.at[i], 0x00CC00CC), 0x0000F0F0);
        Words* codes = panel.blocks[2 * b + i / 2].codes + 4 * (i % 2);
        codes[0] = byte_fields<0, 2>(word);
        codes[1] = byte_fields<2, 2>(word);
        codes[2] = byte_fields<4, 2>(word);
        codes[3] = byte_fields<6, 2>(word);
      }
    }
  }
};

}  // namespace

void multiply_block32(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  using enum WeightType;
  multiply_any_of<Q8Type, NibbleType<Q4_0, 4, false>, NibbleType<Q4_1, 4, true>, NibbleType<Q5_0, 5, false>,
                  NibbleType<Q5_1, 5, true>, Iq4NlType, Mxfp4Type, Nvfp4Type, Q2Type>(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll::PLIMSOLL_PRODUCTS {

HWY_EXPORT(multiply_block32);

void matmul_block32(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_block32)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::PLIMSOLL_PRODUCTS
#endif

// Weights in blocks of 32: value = scale * (code - zero), or scale * code + minimum.
#include "kernels/matmul_schemes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_block32.cc"
#include <hwy/foreach_target.h>

#include "kernels/dot-inl.h"
#include "kernels/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

// A kZero of 0 means that the blocks have minimums.
template <size_t kLargestCode, int kZero>
struct Block32Scheme {
  static constexpr size_t kColumns = InputBlock::kValues;
  static constexpr size_t kMostTokens = kManyRegisters ? 8 : 4;
  using Sum = Dot<kLargestCode, 8>;

  struct Block {
    Words codes[8];
    Floats scale;
    Floats minimum;
  };
  struct Panel {
    Block blocks[kColumns / 32];
  };

  template <size_t kTokens>
  static HWY_NOINLINE void multiply(const Panel* panels, size_t first_column, size_t columns,
                                    const std::byte* const* inputs, TileSums* sums) {
    const InputBlock* input[kTokens];
    PLIMSOLL_UNROLL
    for (size_t t = 0; t < kTokens; ++t) {
      input[t] = reinterpret_cast<const InputBlock*>(inputs[t]) + first_column / kColumns;
    }
    for (size_t b = 0; b < columns / 32; ++b) {
      Words totals[kTokens][kPanels];
      PLIMSOLL_UNROLL
      for (size_t t = 0; t < kTokens; ++t) {
        totals[t][0] = totals[t][1] = kZero == 0 ? hn::Zero(kI32) : input_sum_times(-kZero, *input[t], b);
      }
      add_products(panels, b, input, totals);
      PLIMSOLL_UNROLL
      for (size_t t = 0; t < kTokens; ++t) {
        const Floats input_scale = hn::Set(kF32, input[t]->scales[b]);
        PLIMSOLL_UNROLL
        for (size_t p = 0; p < kPanels; ++p) {
          const Block& block = panels[p].blocks[b];
          Floats product = hn::Mul(hn::ConvertTo(kF32, totals[t][p]), block.scale);
          if constexpr (kZero == 0) {
            product = hn::MulAdd(hn::ConvertTo(kF32, input_sum_times(1, *input[t], b)), block.minimum, product);
          }
          sums[t].panel[p] = hn::MulAdd(product, input_scale, sums[t].panel[p]);
        }
      }
    }
  }

 private:
  static HWY_INLINE Words input_sum_times(int16_t factor, const InputBlock& input, size_t b) {
    return hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, broadcast_word(input.sums + 2 * b)), hn::Set(kI16, factor));
  }

  template <size_t kTokens>
  static HWY_INLINE void add_products(const Panel* panels, size_t b, const InputBlock* (&input)[kTokens],
                                      Words (&totals)[kTokens][kPanels]) {
    Words paired[kTokens][kPanels];
    auto& partial = Sum::kPairedPartial ? paired : totals;
    PLIMSOLL_UNROLL
    for (size_t step = 0; step < 8; ++step) {
      const Words first = panels[0].blocks[b].codes[step], second = panels[1].blocks[b].codes[step];
      PLIMSOLL_UNROLL
      for (size_t t = 0; t < kTokens; ++t) {
        if (step % Sum::kRunSteps == 0) paired[t][0] = paired[t][1] = hn::Zero(kI32);
        const Words codes = broadcast_word(input[t]->codes + 32 * b + 4 * step);
        partial[t][0] = Sum::add_step(partial[t][0], first, codes);
        partial[t][1] = Sum::add_step(partial[t][1], second, codes);
        if (Sum::kPairedPartial && (step + 1) % Sum::kRunSteps == 0) {
          totals[t][0] = Sum::add_scaled(totals[t][0], paired[t][0], Sum::operand(hn::Set(kI32, 1)));
          totals[t][1] = Sum::add_scaled(totals[t][1], paired[t][1], Sum::operand(hn::Set(kI32, 1)));
        }
      }
    }
  }
};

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

}  // namespace

void multiply_block32(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  using enum WeightType;
  multiply_any_of<Q8Type, NibbleType<Q4_0, 4, false>, NibbleType<Q4_1, 4, true>, NibbleType<Q5_0, 5, false>,
                  NibbleType<Q5_1, 5, true>>(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(multiply_block32);

void matmul_block32(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_block32)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll
#endif

// Weights in blocks of 256, whose groups of 16 or 32 have small integer scales.
#if defined(PLIMSOLL_KERNELS_BLOCK256_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIMSOLL_KERNELS_BLOCK256_INL_H
#undef PLIMSOLL_KERNELS_BLOCK256_INL_H
#else
#define PLIMSOLL_KERNELS_BLOCK256_INL_H
#endif

#include "kernels/dot-inl.h"
#include "kernels/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

// With kHasMinimum: value = scale * group scale * code - minimum_scale * offset.
// Without it:       value = scale * (group scale * code + offset).
template <size_t kLargestCode, size_t kGroupColumns, bool kHasMinimum>
struct Block256Scheme {
  static constexpr size_t kColumns = InputBlock::kValues;
  static constexpr size_t kMostTokens = kManyRegisters ? 6 : 4;
  static constexpr size_t kGroupSteps = kGroupColumns / 4;
  using Sum = Dot<kLargestCode, kGroupSteps>;

  struct Panel {
    PLIMSOLL_UNINITIALISED(Panel);
    Words codes[kColumns / 4];
    Words group_scales[kColumns / kGroupColumns];  // as Sum::operand() gives them
    Words offset_pairs[kColumns / 32];             // one 16-bit offset for each 16 columns
    Floats scale;
    Floats minimum_scale;
  };

  // The scales of the two halves of the 32 columns at `place`, for codes that stand for code - zero.
  static HWY_INLINE void set_scales(Panel& panel, size_t place, Words first, Words second, int16_t zero) {
    panel.group_scales[place * 32 / kGroupColumns] = Sum::operand(first);
    if constexpr (kGroupColumns == 16) panel.group_scales[2 * place + 1] = Sum::operand(second);
    const auto factor = hn::Set(kI16, static_cast<int16_t>(-zero));
    panel.offset_pairs[place] = hn::BitCast(kI32, hn::Mul(hn::BitCast(kI16, pair_of(first, second)), factor));
  }

  template <size_t kTokens>
  static HWY_NOINLINE void multiply(const Panel* panels, size_t first_column, size_t /*columns*/,
                                    const std::byte* const* inputs, TileSums* sums) {
    const InputBlock* input[kTokens];
    Words totals[kTokens][kPanels], offsets[kTokens][kPanels];
    PLIMSOLL_UNROLL
    for (size_t t = 0; t < kTokens; ++t) {
      input[t] = reinterpret_cast<const InputBlock*>(inputs[t]) + first_column / kColumns;
      totals[t][0] = totals[t][1] = offsets[t][0] = offsets[t][1] = hn::Zero(kI32);
    }
    for (size_t group = 0; group < kColumns / kGroupColumns; ++group) {
      if constexpr (kTokens == 1) {  // a loop's own instructions would rival those of the run
        PLIMSOLL_UNROLL
        for (size_t step = 0; step < kGroupSteps; step += Sum::kRunSteps) add_run(panels, group, step, input, totals);
      } else {
        _Pragma("GCC unroll 1")  // or the totals would not stay in registers
            for (size_t step = 0; step < kGroupSteps; step += Sum::kRunSteps)
                add_run(panels, group, step, input, totals);
      }
    }
    add_offsets(panels, input, kHasMinimum ? offsets : totals);

    PLIMSOLL_UNROLL
    for (size_t t = 0; t < kTokens; ++t) {
      PLIMSOLL_UNROLL
      for (size_t p = 0; p < kPanels; ++p) {
        Floats product = hn::Mul(hn::ConvertTo(kF32, totals[t][p]), panels[p].scale);
        if constexpr (kHasMinimum) {
          product = hn::NegMulAdd(hn::ConvertTo(kF32, offsets[t][p]), panels[p].minimum_scale, product);
        }
        sums[t].panel[p] = hn::MulAdd(product, hn::Set(kF32, input[t]->scales[0]), sums[t].panel[p]);
      }
    }
  }

 private:
  template <size_t kTokens>
  static HWY_INLINE void add_run(const Panel* panels, size_t group, size_t step, const InputBlock* (&input)[kTokens],
                                 Words (&totals)[kTokens][kPanels]) {
    const size_t first_step = group * kGroupSteps + step;
    Words partial[kTokens][kPanels];
    PLIMSOLL_UNROLL
    for (size_t i = 0; i < Sum::kRunSteps; ++i) {
      const Words first = panels[0].codes[first_step + i], second = panels[1].codes[first_step + i];
      PLIMSOLL_UNROLL
      for (size_t t = 0; t < kTokens; ++t) {
        const Words codes = broadcast_word(input[t]->codes + 4 * (first_step + i));
        partial[t][0] = Sum::add_step(i == 0 ? hn::Zero(kI32) : partial[t][0], first, codes);
        partial[t][1] = Sum::add_step(i == 0 ? hn::Zero(kI32) : partial[t][1], second, codes);
      }
    }
    PLIMSOLL_UNROLL
    for (size_t p = 0; p < kPanels; ++p) {
      const Words scale = panels[p].group_scales[group];
      PLIMSOLL_UNROLL
      for (size_t t = 0; t < kTokens; ++t) totals[t][p] = Sum::add_scaled(totals[t][p], partial[t][p], scale);
    }
  }

  template <size_t kTokens>
  static HWY_INLINE void add_offsets(const Panel* panels, const InputBlock* (&input)[kTokens],
                                     Words (&totals)[kTokens][kPanels]) {
    PLIMSOLL_UNROLL
    for (size_t pair = 0; pair < kColumns / 32; ++pair) {
      PLIMSOLL_UNROLL
      for (size_t t = 0; t < kTokens; ++t) {
        const Words input_sums = broadcast_word(input[t]->sums + 2 * pair);
        totals[t][0] = add_pair_products(totals[t][0], input_sums, panels[0].offset_pairs[pair]);
        totals[t][1] = add_pair_products(totals[t][1], input_sums, panels[1].offset_pairs[pair]);
      }
    }
  }
};

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

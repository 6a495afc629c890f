// F32, F16 and BF16 weights.
#include "kernels/matmul_schemes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_float.cc"
#include <hwy/foreach_target.h>

#include "kernels/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

struct FloatScheme {
  static constexpr size_t kColumns = 128;
  static constexpr size_t kMostTokens = kManyRegisters ? 8 : 6;

  struct Panel {
    Floats columns[kColumns];
  };

  template <size_t kTokens>
  static HWY_NOINLINE void multiply(const Panel* panels, size_t first_column, size_t columns,
                                    const std::byte* const* inputs, TileSums* sums) {
    const float* values[kTokens];
    Floats partial[kTokens][kPanels];
    PLIMSOLL_UNROLL
    for (size_t t = 0; t < kTokens; ++t) {
      values[t] = reinterpret_cast<const float*>(inputs[t]) + first_column;
      partial[t][0] = partial[t][1] = hn::Zero(kF32);
    }
    for (size_t column = 0; column < columns; ++column) {
      const Floats first = panels[0].columns[column], second = panels[1].columns[column];
      PLIMSOLL_UNROLL
      for (size_t t = 0; t < kTokens; ++t) {
        const Floats value = hn::Set(kF32, values[t][column]);
        partial[t][0] = hn::MulAdd(first, value, partial[t][0]);
        partial[t][1] = hn::MulAdd(second, value, partial[t][1]);
      }
    }
    PLIMSOLL_UNROLL
    for (size_t t = 0; t < kTokens; ++t) {
      sums[t].panel[0] = hn::Add(sums[t].panel[0], partial[t][0]);
      sums[t].panel[1] = hn::Add(sums[t].panel[1], partial[t][1]);
    }
  }
};

template <WeightType kFloatType>
struct FloatType {
  using Scheme = FloatScheme;
  static constexpr WeightType kType = kFloatType;
  static constexpr size_t kValueBytes = info(kType).block_bytes;
  static constexpr size_t kReads = Scheme::kColumns * kValueBytes / 16;

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, Scheme::Panel& panel) {
    Floats* out = panel.columns;
    for (size_t offset = 0; offset < columns * kValueBytes; offset += 16) {
      const FourWords words = reader.read(offset);
      PLIMSOLL_UNROLL
      for (const Words word : words.at) {
        if constexpr (kType == WeightType::F32) {
          *out++ = hn::BitCast(kF32, word);
        } else if constexpr (kType == WeightType::F16) {
          *out++ = low_f16(word);
          *out++ = high_f16(word);
        } else {
          *out++ = hn::BitCast(kF32, hn::ShiftLeft<16>(word));
          *out++ = hn::BitCast(kF32, hn::AndNot(hn::Set(kI32, 0xFFFF), word));
        }
      }
    }
  }
};

}  // namespace

void multiply_float(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  using enum WeightType;
  multiply_any_of<FloatType<F32>, FloatType<F16>, FloatType<BF16>>(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(multiply_float);

void matmul_float(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_float)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll
#endif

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
    PLIMSOLL_UNINITIALISED(Panel);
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
  static constexpr size_t kWordColumns = 4 / kValueBytes;

  static HWY_INLINE Floats column_of(const FourWords& words, size_t column) {
    const Words word = words.at[column / kWordColumns];
    if constexpr (kType == WeightType::F32) return hn::BitCast(kF32, word);
    if constexpr (kType == WeightType::F16) return column % 2 == 0 ? low_f16(word) : high_f16(word);
    return hn::BitCast(kF32, column % 2 == 0 ? hn::ShiftLeft<16>(word) : hn::AndNot(hn::Set(kI32, 0xFFFF), word));
  }

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, Scheme::Panel& panel) {
    for (size_t first = 0; first < columns; first += 4 * kWordColumns) {
      const FourWords words = reader.read(first * kValueBytes);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4 * kWordColumns; ++i) panel.columns[first + i] = column_of(words, i);
    }
  }
};

// The sums of FloatScheme::multiply() for one token, straight from the registers: a panel would be written to be read
// only once. Two panels go together, since each sum waits for the one before.
template <class Type>
void multiply_one_token(const WeightView& weights, const float* input, float* out) {
  constexpr size_t kReadColumns = 4 * Type::kWordColumns;
  const size_t stride = weights.columns * Type::kValueBytes;
  for (size_t row = 0; row < weights.rows; row += kTileRows) {
    const std::byte* tile = weights.data + row * stride;
    const std::byte* upcoming = row + kTileRows < weights.rows ? tile + kTileRows * stride : tile;
    PanelReader readers[kPanels] = {{tile, stride, upcoming, 16 * kLanes},
                                    {tile + kLanes * stride, stride, upcoming + kLanes * stride, 16 * kLanes}};
    Floats sums[kPanels] = {hn::Zero(kF32), hn::Zero(kF32)};
    for (size_t start = 0; start < weights.columns; start += FloatScheme::kColumns) {
      Floats partial[kPanels] = {hn::Zero(kF32), hn::Zero(kF32)};
      const size_t end = std::min<size_t>(start + FloatScheme::kColumns, weights.columns);
      for (size_t first = start; first < end; first += 4 * kReadColumns) {
        PLIMSOLL_UNROLL
        for (size_t p = 0; p < kPanels; ++p) {
          // Rows of floats are often 4 KiB apart, and then evict each other from the first-level cache.
          HWY_ALIGN std::byte lines[kLanes][64];
          PanelReader staged = readers[p].stage(first * Type::kValueBytes, lines);
          PLIMSOLL_UNROLL
          for (size_t part = 0; part < 4; ++part) {
            const FourWords words = staged.read(16 * part);
            const float* values = input + first + part * kReadColumns;
            PLIMSOLL_UNROLL
            for (size_t i = 0; i < kReadColumns; ++i) {
              partial[p] = hn::MulAdd(Type::column_of(words, i), hn::Set(kF32, values[i]), partial[p]);
            }
          }
        }
      }
      PLIMSOLL_UNROLL
      for (size_t p = 0; p < kPanels; ++p) sums[p] = hn::Add(sums[p], partial[p]);
    }
    for (size_t p = 0; p < kPanels; ++p) hn::StoreU(sums[p], kF32, out + row + p * kLanes);
  }
}

template <WeightType kType>
void multiply_type(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  if (inputs.count != 1 || weights.rows % kTileRows != 0 || weights.columns % 32 != 0) {
    return multiply_by_panels<FloatType<kType>>(weights, inputs, out, out_stride);
  }
  prefetch_first_tile(weights, kTileRows);
  multiply_one_token<FloatType<kType>>(weights, reinterpret_cast<const float*>(inputs.row(0)), out);
}

}  // namespace

void multiply_float(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  using enum WeightType;
  if (weights.type == F32) return multiply_type<F32>(weights, inputs, out, out_stride);
  if (weights.type == F16) return multiply_type<F16>(weights, inputs, out, out_stride);
  CHECK(weights.type == BF16);
  multiply_type<BF16>(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll::PLIMSOLL_PRODUCTS {

HWY_EXPORT(multiply_float);

void matmul_float(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_float)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::PLIMSOLL_PRODUCTS
#endif

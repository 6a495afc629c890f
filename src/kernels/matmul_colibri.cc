// Colibri's types: value = scale * signed code, with the scales in a tensor of their own.
#include "kernels/matmul_schemes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_colibri.cc"
#include <hwy/foreach_target.h>

#include "kernels/block32-inl.h"
#include "kernels/code_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

template <class BlockScheme>
struct SeparateScales {
  using Scheme = BlockScheme;
  static constexpr size_t kBlockColumns = 4 * Scheme::kSteps;

  // Lanes past the last row repeat it.
  static HWY_INLINE void load_scales(const WeightView& weights, size_t first_row, size_t first_column,
                                     typename Scheme::Panel& panel) {
    const size_t stride = row_scale_bytes(weights.type, weights.columns, weights.group_columns);
    const size_t end = std::min<size_t>(first_column + Scheme::kColumns, weights.columns);
    size_t column = first_column;
    auto* block = panel.blocks;
    for (size_t group = first_column / weights.group_columns; column < end; ++group) {
      HWY_ALIGN float scales[kLanes];
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const size_t row = std::min<size_t>(first_row + lane, weights.rows - 1);
        std::memcpy(&scales[lane], weights.scales + row * stride + group * sizeof(float), sizeof(float));
      }
      // Over a whole tile, these cover the scales of the next.
      prefetch_to_l2(weights.scales + (first_row + kTileRows) * stride + group * sizeof(scales));
      for (; column < std::min(end, (group + 1) * weights.group_columns); column += kBlockColumns) {
        (block++)->scale = hn::Load(kF32, scales);
      }
    }
  }
};

struct Int8Type : SeparateScales<Block32Scheme<255, 128>> {
  static constexpr WeightType kType = WeightType::INT8_ROW;
  static constexpr size_t kReads = 16;

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, Scheme::Panel& panel) {
    const Words sign_bits = hn::BitCast(kI32, hn::Set(kU8, 0x80));
    for (size_t b = 0; 32 * b < columns; ++b) {
      const FourWords front = reader.read(32 * b), back = reader.read(32 * b + 16);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        panel.blocks[b].codes[i] = hn::Xor(front.at[i], sign_bits);
        panel.blocks[b].codes[4 + i] = hn::Xor(back.at[i], sign_bits);
      }
    }
  }
};

// Serves int4-row too, whose group is the row. Each byte holds two neighbouring columns.
template <size_t kColumnsPerScale>
struct Int4Type : SeparateScales<Block32Scheme<15, 8, kColumnsPerScale>> {
  using Scheme = Block32Scheme<15, 8, kColumnsPerScale>;
  static constexpr WeightType kType = WeightType::INT4_GROUPED;
  static constexpr size_t kReads = 8;

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, typename Scheme::Panel& panel) {
    for (size_t b = 0; 32 * b < columns; ++b) {
      const FourWords nibbles = reader.read(16 * b);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        Words* codes = panel.blocks[(32 * b + 8 * i) / kColumnsPerScale].codes + 2 * i % Scheme::kSteps;
        codes[0] = low_then_high(pick_bytes<0, 0, 1, 1>(nibbles.at[i]));
        codes[1] = low_then_high(pick_bytes<2, 2, 3, 3>(nibbles.at[i]));
      }
    }
  }
};

}  // namespace

void multiply_colibri(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  if (weights.type == WeightType::INT8_ROW) {
    multiply_by_panels<Int8Type>(weights, inputs, out, out_stride);
  } else if (weights.type == WeightType::INT4_ROW || weights.group_columns % 32 == 0) {
    multiply_by_panels<Int4Type<32>>(weights, inputs, out, out_stride);
  } else {
    multiply_by_panels<Int4Type<16>>(weights, inputs, out, out_stride);
  }
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll::PLIMSOLL_PRODUCTS {

HWY_EXPORT(multiply_colibri);

void matmul_colibri(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_colibri)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::PLIMSOLL_PRODUCTS
#endif

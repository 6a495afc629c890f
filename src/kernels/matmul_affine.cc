// MLX's affine types: unsigned codes in column order, with a scale and a minimum for each 32, 64 or 128 columns.
#include <bit>

#include "kernels/matmul_schemes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_affine.cc"
#include <hwy/foreach_target.h>

#include "kernels/block32-inl.h"
#include "kernels/code_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

// 16 bytes from `offset` of each row of a panel. Lanes past the last row repeat it, and bytes past the table are zero.
HWY_INLINE void read_scales(const std::byte* table, size_t rows, size_t stride, size_t first_row, size_t offset,
                            Words* words) {
  HWY_ALIGN int32_t lanes[kLanes][4];
  if ((first_row + kLanes - 1) * stride + offset + sizeof(lanes[0]) <= rows * stride) {
    const std::byte* row = table + first_row * stride + offset;
    PLIMSOLL_UNROLL
    for (size_t lane = 0; lane < kLanes; ++lane, row += stride) std::memcpy(lanes[lane], row, sizeof(lanes[0]));
  } else {
    std::memset(lanes, 0, sizeof(lanes));
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const std::byte* row = table + std::min(first_row + lane, rows - 1) * stride + offset;
      std::memcpy(lanes[lane], row, std::min(sizeof(lanes[0]), stride - offset));
    }
  }
  hn::LoadInterleaved4(kI32, &lanes[0][0], words[0], words[1], words[2], words[3]);
}

HWY_INLINE Floats scale_in(const Words* words, size_t group, WeightType type) {
  if (type == WeightType::F32) return hn::BitCast(kF32, words[group]);
  const Words half = group % 2 == 0 ? words[group / 2] : shift_right<16>(words[group / 2]);
  return type == WeightType::F16 ? low_f16(half) : hn::BitCast(kF32, hn::ShiftLeft<16>(half));
}

// It serves every type of scales, since only kType's codes matter to the loop around it.
template <WeightType kWeightType>
struct AffineType {
  static constexpr WeightType kType = kWeightType;
  static constexpr bool kWholeBytes = info(kType).block_bytes == 32;
  using Scheme = Block32Scheme<kWholeBytes ? 255 : 15, 0>;
  using Block = typename Scheme::Block;
  static constexpr size_t kReads = kWholeBytes ? 16 : 8;

  static HWY_INLINE void load_scales(const WeightView& weights, size_t first_row, size_t first_column,
                                     typename Scheme::Panel& panel) {
    load_groups(weights, weights.scales, first_row, first_column, panel.blocks, &Block::scale);
    load_groups(weights, weights.minimums, first_row, first_column, panel.blocks, &Block::minimum);
  }

  static HWY_INLINE void load_groups(const WeightView& weights, const std::byte* table, size_t first_row,
                                     size_t first_column, Block* blocks, Floats Block::* member) {
    const int group_bits = std::countr_zero(weights.group_columns);
    const size_t size = info(weights.type).scale_bytes, stride = (weights.columns >> group_bits) * size;
    const size_t groups = std::min(Scheme::kColumns, weights.columns - first_column) >> group_bits;
    const size_t offset = (first_column >> group_bits) * size;
    Words words[Scheme::kColumns / 32];
    for (size_t at = 0; at < groups * size; at += 16) {
      read_scales(table, weights.rows, stride, first_row, offset + at, words + at / 4);
    }
    // Over a whole tile, these cover the scales of the next.
    for (size_t at = 0; at < groups * size * kLanes; at += 64) {
      prefetch_to_l2(table + (first_row + kTileRows) * stride + offset * kLanes + at);
    }
    for (size_t group = 0; group < groups; ++group) {
      const Floats value = scale_in(words, group, scale_type(weights.type));
      for (size_t column = 0; column < weights.group_columns; column += 32) (blocks++)->*member = value;
    }
  }

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, typename Scheme::Panel& panel) {
    for (size_t b = 0; b < columns / 32; ++b) {
      Words* codes = panel.blocks[b].codes;
      const FourWords front = reader.read(info(kType).block_bytes * b);
      const FourWords back = kWholeBytes ? reader.read(32 * b + 16) : front;
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        if constexpr (kWholeBytes) {
          codes[i] = front.at[i];
          codes[4 + i] = back.at[i];
        } else {
          codes[2 * i] = low_then_high(pick_bytes<0, 0, 1, 1>(front.at[i]));
          codes[2 * i + 1] = low_then_high(pick_bytes<2, 2, 3, 3>(front.at[i]));
        }
      }
    }
  }
};

}  // namespace

void multiply_affine(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  if (info(weights.type).block_bytes == 32) {
    multiply_by_panels<AffineType<WeightType::AFFINE8_F16>>(weights, inputs, out, out_stride);
  } else {
    multiply_by_panels<AffineType<WeightType::AFFINE4_F16>>(weights, inputs, out, out_stride);
  }
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll::PLIMSOLL_PRODUCTS {

HWY_EXPORT(multiply_affine);

void matmul_affine(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_affine)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::PLIMSOLL_PRODUCTS
#endif

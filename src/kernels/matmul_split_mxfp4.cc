// MXFP4 as a checkpoint keeps it: each byte holds two neighbouring columns, and the exponents are a tensor of their
// own.
#include "kernels/matmul_schemes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_split_mxfp4.cc"
#include <hwy/foreach_target.h>

#include "kernels/block32-inl.h"
#include "kernels/code_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

struct SplitMxfp4Type {
  using Scheme = Block32Scheme<31, 16>;
  static constexpr WeightType kType = WeightType::MXFP4_SPLIT;
  static constexpr size_t kReads = 8;
  static constexpr size_t kBlocks = Scheme::kColumns / 32;
  static constexpr CodeTable kCodes = code_table(kFp4Values, 16);

  // Lanes past the last row repeat it.
  static HWY_INLINE void load_scales(const WeightView& weights, size_t first_row, size_t first_column,
                                     Scheme::Panel& panel) {
    const size_t stride = row_scale_bytes(kType, weights.columns, 32), first = first_column / 32;
    const size_t count = std::min(kBlocks, stride - first);
    HWY_ALIGN int32_t exponents[kLanes][2] = {};
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const std::byte* row = weights.scales + std::min<size_t>(first_row + lane, weights.rows - 1) * stride + first;
      if (count == kBlocks) {
        std::memcpy(exponents[lane], row, kBlocks);
      } else {
        std::memcpy(exponents[lane], row, count);
      }
    }
    // Over a whole tile, these cover the scales of the next.
    for (size_t at = 0; at < kLanes * kBlocks; at += 64) {
      prefetch_to_l2(weights.scales + (first_row + kTileRows) * stride + first * kLanes + at);
    }
    Words halves[2];
    hn::LoadInterleaved2(kI32, &exponents[0][0], halves[0], halves[1]);
    PLIMSOLL_UNROLL
    for (size_t b = 0; b < kBlocks; ++b) panel.blocks[b].scale = mxfp4_scale(unsigned_byte(halves[b / 4], b % 4));
  }

  static HWY_INLINE void unpack(PanelReader reader, size_t columns, Scheme::Panel& panel) {
    for (size_t b = 0; 32 * b < columns; ++b) {
      const FourWords nibbles = reader.read(16 * b);
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        panel.blocks[b].codes[2 * i] = look_up(kCodes, low_then_high(pick_bytes<0, 0, 1, 1>(nibbles.at[i])));
        panel.blocks[b].codes[2 * i + 1] = look_up(kCodes, low_then_high(pick_bytes<2, 2, 3, 3>(nibbles.at[i])));
      }
    }
  }
};

}  // namespace

void multiply_split_mxfp4(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  multiply_by_panels<SplitMxfp4Type>(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll::PLIMSOLL_PRODUCTS {

HWY_EXPORT(multiply_split_mxfp4);

void matmul_split_mxfp4(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_split_mxfp4)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::PLIMSOLL_PRODUCTS
#endif

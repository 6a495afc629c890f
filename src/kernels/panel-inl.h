// The loop that every weight type shares.
//
// Each vector lane is one weight row. A stretch of columns is transposed and unpacked into a panel once, and then
// multiplied by every token. Transposing the packed bytes is cheap enough for a single token too, and it leaves no
// sum to reduce across lanes, so decode and prefill run the same instructions on each value.
#if defined(PLIMSOLL_KERNELS_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIMSOLL_KERNELS_PANEL_INL_H
#undef PLIMSOLL_KERNELS_PANEL_INL_H
#else
#define PLIMSOLL_KERNELS_PANEL_INL_H
#endif

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/errors.h"
#include "kernels/matmul.h"
#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

// Panels that are multiplied together, so that each broadcast activation serves twice.
inline constexpr size_t kPanels = 2;
inline constexpr size_t kTileRows = kPanels * kLanes;

// Lane r of at[i] is the i-th 32-bit word of 16 bytes of row r.
struct FourWords {
  Words at[4];
};

// As an operand, it tells the compiler that any byte from there on may be read. Clang wants a bound.
#if HWY_COMPILER_CLANG
using AnyBytes = std::byte[1 << 30];
#else
using AnyBytes = std::byte[];
#endif

// Reads across the kLanes rows of one panel, and with each read prefetches a share of the next tile.
class PanelReader {
 public:
  PanelReader(const std::byte* first_row, size_t stride, const std::byte* upcoming, size_t upcoming_step)
      : first_row_(first_row), stride_(stride), upcoming_(upcoming), upcoming_step_(upcoming_step) {}

  HWY_INLINE FourWords read(size_t offset) {
    const hn::ScalableTag<int64_t> wide;
    const auto [a, b, c, d] = every_fourth_row(first_row_ + offset).at;
    upcoming_ += upcoming_step_;
    const auto ab_low = hn::BitCast(wide, hn::InterleaveLower(kI32, a, b));
    const auto cd_low = hn::BitCast(wide, hn::InterleaveLower(kI32, c, d));
    const auto ab_high = hn::BitCast(wide, hn::InterleaveUpper(kI32, a, b));
    const auto cd_high = hn::BitCast(wide, hn::InterleaveUpper(kI32, c, d));
    return {{hn::BitCast(kI32, hn::InterleaveLower(wide, ab_low, cd_low)),
             hn::BitCast(kI32, hn::InterleaveUpper(wide, ab_low, cd_low)),
             hn::BitCast(kI32, hn::InterleaveLower(wide, ab_high, cd_high)),
             hn::BitCast(kI32, hn::InterleaveUpper(wide, ab_high, cd_high))}};
  }

  // Copies 64 bytes of each row, and returns a reader of the copy that takes over the next four reads' prefetches.
  HWY_INLINE PanelReader stage(size_t offset, std::byte (&lines)[kLanes][64]) {
    const auto* from = reinterpret_cast<const uint8_t*>(first_row_ + offset);
    PLIMSOLL_UNROLL
    for (size_t row = 0; row < kLanes; ++row, from += stride_) {
      PLIMSOLL_UNROLL
      for (size_t at = 0; at < 64; at += 4 * kLanes) {
        hn::Store(hn::LoadU(kU8, from + at), kU8, reinterpret_cast<uint8_t*>(lines[row] + at));
      }
    }
    return {lines[0], 64, std::exchange(upcoming_, upcoming_ + 4 * upcoming_step_), upcoming_step_};
  }

 private:
  // at[i] is 16 bytes each of rows i, i + 4, i + 8 and i + 12, as many as the vector holds.
  HWY_INLINE FourWords every_fourth_row(const std::byte* start) const {
    FourWords rows{};
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // Compilers keep sixteen pointers here, and pass the blocks through the stack; that halves the speed. They
    // also gather a block's prefetches into one burst, which overflows the miss buffers and halves it again.
#define PLIMSOLL_FOUR_ROWS(instruction, second)                                                                   \
  instruction " (%4), " second(0) "\n" instruction " (%4,%5), " second(1) "\n" instruction " (%4,%5,2), " second( \
      2) "\n" instruction " (%4,%6), " second(3) "\n"
#if HWY_COMPILER_CLANG
#define PLIMSOLL_ROW(n) "=x"(rows.at[n].raw)  // Clang misnames the low part of vector registers 16 to 31
#else
#define PLIMSOLL_ROW(n) "=v"(rows.at[n].raw)
#endif
#define PLIMSOLL_LOW(n) "%x" #n
#define PLIMSOLL_INTO(n) "%" #n ", %" #n
#define PLIMSOLL_NEXT_ROWS(instruction, n) \
  "prefetcht1 64*" #n "(%7)\nlea (%4,%5,4), %4\n" PLIMSOLL_FOUR_ROWS(instruction " $" #n ",", PLIMSOLL_INTO)
    asm volatile("prefetcht1 (%7)\n" PLIMSOLL_FOUR_ROWS("vmovups", PLIMSOLL_LOW)
#if HWY_TARGET == HWY_AVX2
                     PLIMSOLL_NEXT_ROWS("vinserti128", 1)
#else
                     PLIMSOLL_NEXT_ROWS("vinserti32x4", 1) PLIMSOLL_NEXT_ROWS("vinserti32x4", 2)
                         PLIMSOLL_NEXT_ROWS("vinserti32x4", 3)
#endif
                 : PLIMSOLL_ROW(0), PLIMSOLL_ROW(1), PLIMSOLL_ROW(2), PLIMSOLL_ROW(3), "+&r"(start)
                 : "r"(stride_), "r"(3 * stride_), "r"(upcoming_), "m"(*reinterpret_cast<const AnyBytes*>(first_row_)));
#else
    static_assert(kLanes == 4);
    prefetch_to_l2(upcoming_);
    for (size_t i = 0; i < 4; ++i) {
      rows.at[i] = hn::BitCast(kI32, hn::LoadU(kU8, reinterpret_cast<const uint8_t*>(start + i * stride_)));
    }
#endif
    return rows;
  }

  const std::byte* first_row_;
  size_t stride_;
  const std::byte* upcoming_;
  size_t upcoming_step_;
};

template <int kShift>
HWY_INLINE Words shift_right(Words words) {
  return hn::BitCast(kI32, hn::ShiftRight<kShift>(hn::BitCast(kU32, words)));
}

// kBits bits of each byte, from bit kFrom, moved to bit kTo.
template <int kFrom, int kBits, int kTo = 0>
HWY_INLINE Words byte_fields(Words words) {
  const Words mask = hn::Set(kI32, static_cast<int32_t>(0x01010101U * (((1U << kBits) - 1) << kTo)));
  if constexpr (kFrom == kTo) return hn::And(words, mask);
  if constexpr (kFrom > kTo) return hn::And(shift_right<kFrom - kTo>(words), mask);
  if constexpr (kFrom < kTo) return hn::And(hn::ShiftLeft<kTo - kFrom>(words), mask);
}

HWY_INLINE Words unsigned_byte(Words words, size_t index) {
  return hn::And(hn::ShiftRightSame(words, static_cast<int>(8 * index)), hn::Set(kI32, 0xFF));
}

HWY_INLINE Words signed_byte(Words words, size_t index) {
  return hn::ShiftRight<24>(hn::ShiftLeftSame(words, static_cast<int>(24 - 8 * index)));
}

HWY_INLINE Floats low_f16(Words words) {
  const hn::Rebind<uint16_t, hn::ScalableTag<float>> halves;
  return hn::PromoteTo(kF32, hn::BitCast(kF16, hn::TruncateTo(halves, hn::BitCast(kU32, words))));
}

HWY_INLINE Floats high_f16(Words words) { return low_f16(shift_right<16>(words)); }

// In the order of addresses, which memory serves faster than the order of a PanelReader.
HWY_INLINE void prefetch_first_tile(const WeightView& weights, size_t rows) {
  const size_t bytes = std::min<size_t>(rows, weights.rows) * row_bytes(weights.type, weights.columns);
  for (size_t at = 0; at < bytes; at += 64) prefetch_to_l2(weights.data + at);
}

// The running results of one token for the rows of a tile.
struct TileSums {
  PLIMSOLL_UNINITIALISED(TileSums);
  Floats panel[kPanels];
};

template <class Scheme, size_t kTokens>
HWY_INLINE void multiply_tokens(const typename Scheme::Panel* panels, size_t first_column, size_t columns,
                                const std::byte* const* inputs, size_t tokens, TileSums* sums) {
  size_t token = 0;
  for (; token + kTokens <= tokens; token += kTokens) {
    Scheme::template multiply<kTokens>(panels, first_column, columns, inputs + token, sums + token);
  }
  if constexpr (kTokens > 1) {
    constexpr size_t kFewer = kTokens > 4 ? 4 : kTokens / 2;
    multiply_tokens<Scheme, kFewer>(panels, first_column, columns, inputs + token, tokens - token, sums + token);
  }
}

// A Type has kType, kReads (its calls of PanelReader::read for a whole panel), unpack(reader, columns, panel) and a
// Scheme. A Scheme has Panel, kColumns, kMostTokens and multiply<tokens>(). A Type with separate scales also has
// load_scales().
template <class Type>
void multiply_by_panels(const WeightView& weights, const InputRows& input_rows, float* out, size_t out_stride) {
  using Scheme = typename Type::Scheme;
  constexpr size_t kStretchBytes = row_bytes(Type::kType, Scheme::kColumns);
  constexpr size_t kPanelBytes = kLanes * kStretchBytes;
  const size_t stride = row_bytes(Type::kType, weights.columns);
  const size_t tokens = input_rows.count;

  const std::byte* inputs[kMatmulMostTokens];
  for (uint32_t token = 0; token < tokens; ++token) inputs[token] = input_rows.row(token);
  typename Scheme::Panel panels[kPanels];
  TileSums sums[kMatmulMostTokens];
  std::byte padded[kTileRows][kStretchBytes];

  prefetch_first_tile(weights, kTileRows);
  for (size_t first_row = 0; first_row < weights.rows; first_row += kTileRows) {
    const size_t rows = std::min(kTileRows, weights.rows - first_row);
    const std::byte* tile = weights.data + first_row * stride;
    const std::byte* upcoming = first_row + kTileRows < weights.rows ? tile + kTileRows * stride : tile;
    for (size_t token = 0; token < tokens; ++token) {
      for (Floats& sum : sums[token].panel) sum = hn::Zero(kF32);
    }

    for (size_t first_column = 0; first_column < weights.columns; first_column += Scheme::kColumns) {
      const size_t columns = std::min(Scheme::kColumns, weights.columns - first_column);
      const std::byte* stretch = tile + first_column / Scheme::kColumns * kStretchBytes;
      size_t stretch_stride = stride;
      if (rows < kTileRows || columns % 32 != 0) {  // whole reads would pass the edge of the matrix
        std::memset(padded, 0, sizeof(padded));
        const size_t length = row_bytes(Type::kType, static_cast<uint32_t>(columns));
        for (size_t row = 0; row < rows; ++row) std::memcpy(padded[row], stretch + row * stride, length);
        stretch = &padded[0][0];
        stretch_stride = kStretchBytes;
      }
      for (size_t p = 0; p < kPanels; ++p) {
        const std::byte* first = stretch + p * kLanes * stretch_stride;
        if constexpr (has_separate_scales(Type::kType)) {
          Type::load_scales(weights, first_row + p * kLanes, first_column, panels[p]);
        }
        Type::unpack(PanelReader(first, stretch_stride, upcoming, kPanelBytes / Type::kReads), columns, panels[p]);
        upcoming += kPanelBytes * columns / Scheme::kColumns;
      }
      multiply_tokens<Scheme, Scheme::kMostTokens>(panels, first_column, columns, inputs, tokens, sums);
    }

    for (size_t token = 0; token < tokens; ++token) {
      for (size_t p = 0; p * kLanes < rows; ++p) {
        hn::StoreN(sums[token].panel[p], kF32, out + token * out_stride + first_row + p * kLanes, rows - p * kLanes);
      }
    }
  }
}

// Runs whichever of the types the weights have.
template <class... Types>
void multiply_any_of(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  const bool known =
      ((weights.type == Types::kType && (multiply_by_panels<Types>(weights, inputs, out, out_stride), true)) || ...);
  CHECK(known);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The K-quants.
#include "kernels/matmul_schemes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul_block256.cc"
#include <hwy/foreach_target.h>

#include "kernels/block256-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

// The first 16 bytes of Q4_K and Q5_K: two f16 scales, then eight scales and eight minimums of 6 bits.
template <class Scheme>
HWY_INLINE void unpack_scales_and_minimums(const FourWords& head, typename Scheme::Panel& panel) {
  panel.scale = low_f16(head.at[0]);
  panel.minimum_scale = high_f16(head.at[0]);
  const Words scales[2] = {byte_fields<0, 6>(head.at[1]),
                           hn::Or(byte_fields<0, 4>(head.at[3]), byte_fields<6, 2, 4>(head.at[1]))};
  const Words minimums[2] = {byte_fields<0, 6>(head.at[2]),
                             hn::Or(byte_fields<4, 4>(head.at[3]), byte_fields<6, 2, 4>(head.at[2]))};
  PLIMSOLL_UNROLL
  for (size_t group = 0; group < 8; ++group) {
    panel.group_scales[group] = Scheme::Sum::operand(unsigned_byte(scales[group / 4], group % 4));
    const Words minimum = unsigned_byte(minimums[group / 4], group % 4);
    panel.offset_pairs[group] = pair_of(minimum, minimum);
  }
}

template <int kFrom, int kBits, int kTo = 0>
HWY_INLINE FourWords fields(const FourWords& words) {
  return {{byte_fields<kFrom, kBits, kTo>(words.at[0]), byte_fields<kFrom, kBits, kTo>(words.at[1]),
           byte_fields<kFrom, kBits, kTo>(words.at[2]), byte_fields<kFrom, kBits, kTo>(words.at[3])}};
}

HWY_INLINE FourWords joined(const FourWords& a, const FourWords& b) {
  return {{hn::Or(a.at[0], b.at[0]), hn::Or(a.at[1], b.at[1]), hn::Or(a.at[2], b.at[2]), hn::Or(a.at[3], b.at[3])}};
}

// Each format's decode() unpacks the scales into a panel, and then calls put(first step, codes of 16 columns).
struct Q4KFormat {
  using Scheme = Block256Scheme<15, 32, true>;
  static constexpr WeightType kType = WeightType::Q4_K;
  static constexpr size_t kReads = 9;

  template <class Put>
  static HWY_INLINE void decode(PanelReader& reader, Scheme::Panel& panel, Put put) {
    unpack_scales_and_minimums<Scheme>(reader.read(0), panel);
    PLIMSOLL_UNROLL
    for (size_t part = 0; part < 8; ++part) {
      const FourWords nibbles = reader.read(16 + 16 * part);
      const size_t step = 16 * (part / 2) + 4 * (part % 2);
      put(step, fields<0, 4>(nibbles));
      put(step + 8, fields<4, 4>(nibbles));
    }
  }
};

struct Q5KFormat {
  using Scheme = Block256Scheme<31, 32, true>;
  static constexpr WeightType kType = WeightType::Q5_K;
  static constexpr size_t kReads = 11;

  template <class Put>
  static HWY_INLINE void decode(PanelReader& reader, Scheme::Panel& panel, Put put) {
    unpack_scales_and_minimums<Scheme>(reader.read(0), panel);
    for (size_t half = 0; half < 2; ++half) {
      FourWords fifth_bits = reader.read(16 + 16 * half);
      PLIMSOLL_UNROLL
      for (size_t pair = 0; pair < 4; ++pair) {
        const FourWords nibbles = reader.read(48 + 32 * pair + 16 * half);
        put(16 * pair + 4 * half, joined(fields<0, 4>(nibbles), fields<0, 1, 4>(fifth_bits)));
        put(16 * pair + 4 * half + 8, joined(fields<4, 4>(nibbles), fields<1, 1, 4>(fifth_bits)));
        fifth_bits = fields<2, 6>(fifth_bits);
      }
    }
  }
};

struct Q6KFormat {
  using Scheme = Block256Scheme<63, 16, false>;
  static constexpr WeightType kType = WeightType::Q6_K;
  static constexpr size_t kReads = 14;

  template <class Put>
  static HWY_INLINE void decode(PanelReader& reader, Scheme::Panel& panel, Put put) {
    const FourWords scales = reader.read(192);
    PLIMSOLL_UNROLL
    for (size_t pair = 0; pair < 8; ++pair) {
      const Words even = signed_byte(scales.at[pair / 2], 2 * (pair % 2));
      const Words odd = signed_byte(scales.at[pair / 2], 2 * (pair % 2) + 1);
      panel.group_scales[2 * pair] = Scheme::Sum::operand(even);
      panel.group_scales[2 * pair + 1] = Scheme::Sum::operand(odd);
      panel.offset_pairs[pair] = hn::BitCast(kI32, hn::Mul(hn::BitCast(kI16, pair_of(even, odd)), hn::Set(kI16, -32)));
    }
    panel.scale = high_f16(reader.read(194).at[3]);
    PLIMSOLL_UNROLL
    for (size_t part = 0; part < 4; ++part) {
      const size_t low_bits = 64 * (part / 2) + 16 * (part % 2), step = 32 * (part / 2) + 4 * (part % 2);
      const FourWords top = reader.read(128 + 16 * part), first = reader.read(low_bits);
      put(step, joined(fields<0, 4>(first), fields<0, 2, 4>(top)));
      put(step + 16, joined(fields<4, 4>(first), fields<4, 2, 4>(top)));
      const FourWords second = reader.read(low_bits + 32);
      put(step + 8, joined(fields<0, 4>(second), fields<2, 2, 4>(top)));
      put(step + 24, joined(fields<4, 4>(second), fields<6, 2, 4>(top)));
    }
  }
};

template <class Format>
struct PanelType : Format {
  static HWY_INLINE void unpack(PanelReader reader, size_t /*columns*/, typename Format::Scheme::Panel& panel) {
    Format::decode(reader, panel, [&](size_t step, const FourWords& codes) HWY_ATTR __attribute__((always_inline)) {
      PLIMSOLL_UNROLL
      for (size_t i = 0; i < 4; ++i) panel.codes[step + i] = codes.at[i];
    });
  }
};

// One block of a panel times one token, with the sums of Block256Scheme::multiply(). The codes never leave the
// registers: storing them would take longer than multiplying them.
template <class Format>
HWY_INLINE Floats block_product(PanelReader& reader, const InputBlock& input) {
  using Sum = typename Format::Scheme::Sum;
  constexpr size_t kRunSteps = std::min<size_t>(Sum::kRunSteps, 4);
  constexpr bool kHasMinimum = Format::kType != WeightType::Q6_K;
  typename Format::Scheme::Panel panel;
  constexpr size_t kStepsPerGroup = std::extent_v<decltype(panel.codes)> / std::extent_v<decltype(panel.group_scales)>;
  Words totals[2] = {hn::Zero(kI32), hn::Zero(kI32)}, offsets = hn::Zero(kI32);
  Format::decode(reader, panel, [&](size_t step, const FourWords& codes) HWY_ATTR __attribute__((always_inline)) {
    Words partial = hn::Zero(kI32), &total = totals[step / 8 % 2];
    PLIMSOLL_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      partial = Sum::add_step(partial, codes.at[i], broadcast_word(input.codes + 4 * (step + i)));
      if ((i + 1) % kRunSteps != 0) continue;
      total = Sum::add_scaled(total, partial, panel.group_scales[step / kStepsPerGroup]);
      partial = hn::Zero(kI32);
    }
  });
  PLIMSOLL_UNROLL
  for (size_t pair = 0; pair < 8; ++pair) {
    offsets = add_pair_products(offsets, broadcast_word(input.sums + 2 * pair), panel.offset_pairs[pair]);
  }
  const Words total = hn::Add(totals[0], totals[1]);
  if constexpr (!kHasMinimum) return hn::Mul(hn::ConvertTo(kF32, hn::Add(total, offsets)), panel.scale);
  return hn::NegMulAdd(hn::ConvertTo(kF32, offsets), panel.minimum_scale,
                       hn::Mul(hn::ConvertTo(kF32, total), panel.scale));
}

template <class Format>
void multiply_format(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  if (inputs.count != 1 || weights.rows % kLanes != 0) {
    return multiply_by_panels<PanelType<Format>>(weights, inputs, out, out_stride);
  }
  constexpr size_t kBlockBytes = info(Format::kType).block_bytes;
  const size_t blocks = weights.columns / InputBlock::kValues, stride = blocks * kBlockBytes;
  const auto* input = reinterpret_cast<const InputBlock*>(inputs.row(0));
  prefetch_first_tile(weights, kLanes);
  for (size_t row = 0; row < weights.rows; row += kLanes) {
    const std::byte* first = weights.data + row * stride;
    const std::byte* upcoming = row + kLanes < weights.rows ? first + kLanes * stride : first;
    Floats sum = hn::Zero(kF32);
    for (size_t block = 0; block < blocks; ++block) {
      PanelReader reader(first + block * kBlockBytes, stride, upcoming + block * kLanes * kBlockBytes,
                         kLanes * kBlockBytes / Format::kReads);
      sum = hn::MulAdd(block_product<Format>(reader, input[block]), hn::Set(kF32, input[block].scales[0]), sum);
    }
    hn::StoreU(sum, kF32, out + row);
  }
}

}  // namespace

void multiply_block256(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  if (weights.type == WeightType::Q4_K) return multiply_format<Q4KFormat>(weights, inputs, out, out_stride);
  if (weights.type == WeightType::Q5_K) return multiply_format<Q5KFormat>(weights, inputs, out, out_stride);
  CHECK(weights.type == WeightType::Q6_K);
  multiply_format<Q6KFormat>(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll::PLIMSOLL_PRODUCTS {

HWY_EXPORT(multiply_block256);

void matmul_block256(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_block256)(weights, inputs, out, out_stride);
}

}  // namespace plimsoll::PLIMSOLL_PRODUCTS
#endif

#include "kernels/recurrence.h"

#include <hwy/cache_control.h>

#include "base/errors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/recurrence.cc"
#include <hwy/foreach_target.h>

#include "kernels/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {
namespace {

// The columns of S do not affect each other, so this many vectors of them are taken at a time. They stay in the
// first-level cache while all the rows pass over them.
constexpr size_t kStripVectors = 2, kStripColumns = kDeltaHeadStep;
static_assert(kStripColumns % (kStripVectors * kLanes) == 0);

// S'key, for the first row. It also fetches the strip that comes next.
template <bool kByChannel>
HWY_INLINE void recall(const float* strip, size_t head_size, const float* key, const float* decays, Floats* recalled) {
  for (size_t v = 0; v < kStripVectors; ++v) recalled[v] = hn::Zero(kF32);
  for (size_t i = 0; i < head_size; ++i) {
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kStripVectors; ++v) {
      const float* at = strip + i * kStripColumns + v * kLanes;
      prefetch_to_l2(at + head_size * kStripColumns);
      recalled[v] =
          hn::MulAdd(hn::LoadU(kF32, at), hn::Set(kF32, kByChannel ? key[i] * decays[i] : key[i]), recalled[v]);
    }
  }
}

// One pass over the strip updates it, reads it with the query, and recalls for the next row. What is recalled has
// decayed already if each channel has its own decay.
template <bool kByChannel>
void advance_strip(float* strip, size_t head_size, size_t column, const DeltaRows& rows) {
  Floats recalled[kStripVectors];
  recall<kByChannel>(strip, head_size, rows.keys, rows.decays, recalled);
  for (size_t row = 0; row < rows.count; ++row) {
    const float *query = rows.queries + row * rows.stride, *key = rows.keys + row * rows.stride;
    const float* value = rows.values + row * rows.stride + column;
    const size_t onward = row + 1 < rows.count ? rows.stride : 0;
    const float* decays = rows.decays + row * (kByChannel ? rows.decay_stride : rows.gate_stride);
    const float* next_decays = decays + (onward > 0 ? rows.decay_stride : 0);
    const Floats decay = hn::Set(kF32, kByChannel ? 1 : *decays);
    const Floats strength = hn::Set(kF32, rows.strengths[row * rows.gate_stride]);
    Floats correction[kStripVectors], result[kStripVectors];
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kStripVectors; ++v) {
      correction[v] = hn::Mul(hn::NegMulAdd(decay, recalled[v], hn::LoadU(kF32, value + v * kLanes)), strength);
      recalled[v] = result[v] = hn::Zero(kF32);
      hwy::Prefetch(value + onward + v * kLanes);
    }
    // Rows lie too far apart for the hardware to foresee.
    for (size_t i = 0; i < head_size; i += 16) {
      hwy::Prefetch(query + onward + i);
      hwy::Prefetch(key + 2 * onward + i);
      if constexpr (kByChannel) hwy::Prefetch(next_decays + rows.decay_stride + i);
    }
    for (size_t i = 0; i < head_size; ++i) {
      const Floats k = hn::Set(kF32, key[i]), q = hn::Set(kF32, query[i]);
      const Floats next_k = hn::Set(kF32, kByChannel ? key[onward + i] * next_decays[i] : key[onward + i]);
      const Floats kept = kByChannel ? hn::Set(kF32, decays[i]) : decay;
      PLIMSOLL_UNROLL
      for (size_t v = 0; v < kStripVectors; ++v) {
        float* at = strip + i * kStripColumns + v * kLanes;
        const Floats updated = hn::MulAdd(k, correction[v], hn::Mul(hn::LoadU(kF32, at), kept));
        hn::StoreU(updated, kF32, at);
        result[v] = hn::MulAdd(updated, q, result[v]);
        recalled[v] = hn::MulAdd(updated, next_k, recalled[v]);
      }
    }
    PLIMSOLL_UNROLL
    for (size_t v = 0; v < kStripVectors; ++v) {
      hn::StoreU(result[v], kF32, rows.out + row * rows.out_stride + column + v * kLanes);
    }
  }
}

}  // namespace

void convolve_simd(const Convolution& convolution, float* values, size_t stride, uint32_t rows) {
  const size_t count = convolution.tap_count, channels = convolution.channels;
  HWY_ALIGN float taps[kMostTaps][kMostConvolvedChannels];
  const Words places = hn::Mul(hn::Iota(kI32, 0), hn::Set(kI32, static_cast<int32_t>(count)));
  for (size_t c = 0; c < channels; c += kLanes) {
    for (size_t tap = 0; tap < count; ++tap) {
      const size_t lag = count - 1 - tap;
      const Floats weights = convolution.lag_stride > 0
                                 ? hn::LoadU(kF32, convolution.taps + lag * convolution.lag_stride + c)
                                 : hn::GatherIndex(kF32, convolution.taps + c * count + tap, places);
      hn::Store(convolution.adds_input && lag == 0 ? hn::Add(weights, hn::Set(kF32, 1)) : weights, kF32, &taps[tap][c]);
    }
  }
  for (size_t row = 0; row < rows; ++row, values += stride) {
    const auto tap_at = [&](size_t tap, size_t c) HWY_ATTR {
      const Floats own = hn::Load(kF32, &taps[tap][c]);
      if (convolution.added == nullptr) return own;
      return hn::Add(own, hn::Set(kF32, convolution.added[row * convolution.added_stride + count - 1 - tap]));
    };
    for (size_t c = 0; c < channels; c += kLanes) {
      hwy::Prefetch(values + 2 * stride + c);
      Floats newer = hn::LoadU(kF32, values + c);
      Floats sum = hn::Mul(newer, tap_at(count - 1, c));
      for (size_t tap = count - 1; tap-- > 0;) {
        float* kept = convolution.history + tap * channels + c;
        const Floats older = hn::LoadU(kF32, kept);
        hn::StoreU(newer, kF32, kept);
        sum = hn::MulAdd(older, tap_at(tap, c), sum);
        newer = older;
      }
      hn::StoreU(convolution.silu ? times_sigmoid(sum, sum) : sum, kF32, values + c);
    }
  }
}

void apply_delta_rule_simd(float* state, uint32_t head_size, const DeltaRows& rows) {
  for (size_t column = 0; column < head_size; column += kStripVectors * kLanes) {
    float* strip = state + place_in_strips(head_size, kStripColumns, 0, column);
    (rows.decay_stride > 0 ? advance_strip<true> : advance_strip<false>)(strip, head_size, column, rows);
  }
}

void bounded_decays_simd(float* values, const float* biases, uint32_t count, float rate, float bound) {
  transform(values, biases, count, values, [&](Floats value, Floats bias) HWY_ATTR {
    return hn::Exp(kF32, times_sigmoid(hn::Set(kF32, bound), hn::Mul(hn::Add(value, bias), hn::Set(kF32, rate))));
  });
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(convolve_simd);
HWY_EXPORT(apply_delta_rule_simd);
HWY_EXPORT(bounded_decays_simd);

void bounded_decays(float* values, const float* biases, uint32_t count, float rate, float bound) {
  HWY_DYNAMIC_DISPATCH(bounded_decays_simd)(values, biases, count, rate, bound);
}

void convolve(const Convolution& convolution, float* values, size_t stride, uint32_t rows) {
  CHECK(convolution.tap_count <= kMostTaps && convolution.channels <= kMostConvolvedChannels);
  HWY_DYNAMIC_DISPATCH(convolve_simd)(convolution, values, stride, rows);
}

void apply_delta_rule(float* state, uint32_t head_size, const DeltaRows& rows) {
  HWY_DYNAMIC_DISPATCH(apply_delta_rule_simd)(state, head_size, rows);
}

}  // namespace plimsoll
#endif

// Names shared by the kernels. Like every -inl.h file, this is compiled once per instruction set.
#if defined(PLIMSOLL_KERNELS_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIMSOLL_KERNELS_SIMD_INL_H
#undef PLIMSOLL_KERNELS_SIMD_INL_H
#else
#define PLIMSOLL_KERNELS_SIMD_INL_H
#endif

#include <hwy/highway.h>

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define PLIMSOLL_UNROLL _Pragma("GCC unroll 16")

// A struct of vectors that is declared without `{}` needs this: on Arm, GCC would compile the implicit constructor for
// the baseline, and then fail to inline those of the vectors.
#define PLIMSOLL_UNINITIALISED(Struct) \
  HWY_INLINE Struct() {}               \
  static_assert(true)

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<int16_t> kI16;
inline constexpr hn::ScalableTag<int8_t> kI8;
inline constexpr hn::ScalableTag<uint32_t> kU32;
inline constexpr hn::ScalableTag<uint8_t> kU8;
inline constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kF16;

using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::ScalableTag<int32_t>>;

inline constexpr size_t kLanes = hn::MaxLanes(kF32);
inline constexpr bool kManyRegisters = !HWY_ARCH_X86 || kLanes == 16;

// A sum in 16 lanes, however many a vector has, so that every processor adds in one order.
template <class T>
struct OrderedSum {
  using Tag = hn::ScalableTag<T>;
  static constexpr size_t kWidth = 16, kParts = kWidth / hn::MaxLanes(Tag());

  HWY_INLINE OrderedSum() {
    for (auto& part : parts) part = hn::Zero(Tag());
  }
  // The lanes for the vector of terms that starts with term `index`.
  HWY_INLINE hn::Vec<Tag>& at(size_t index) { return parts[index % kWidth / hn::MaxLanes(Tag())]; }

  // Adds the upper half to the lower, again and again.
  HWY_INLINE T total() const {
    OrderedSum folded = *this;
    for (size_t half = kParts / 2; half > 0; half /= 2) {
      for (size_t i = 0; i < half; ++i) folded.parts[i] = hn::Add(folded.parts[i], folded.parts[i + half]);
    }
    return fold(Tag(), folded.parts[0]);
  }

  hn::Vec<Tag> parts[kParts];

 private:
  template <class Whole>
  static HWY_INLINE T fold(Whole /*tag*/, hn::Vec<Whole> lanes) {
    if constexpr (hn::MaxLanes(Whole()) == 1) {
      return hn::GetLane(lanes);
    } else {
      const hn::Half<Whole> half;
      return fold(half, hn::Add(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)));
    }
  }
};

HWY_INLINE void prefetch_to_l2(const void* address) { __builtin_prefetch(address, 0, 2); }

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

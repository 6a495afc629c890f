#include "kernels/peaks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/peaks.cc"
#include <hwy/foreach_target.h>
#include <hwy/nanobenchmark.h>

#include "kernels/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plimsoll::HWY_NAMESPACE {

// Several streams, since one alone does not keep a core's memory requests in flight.
int32_t stream_simd(std::span<const std::byte> memory) {
  constexpr size_t kStreams = 4;
  const size_t length = memory.size() / sizeof(int32_t) / kStreams;
  const auto* words = reinterpret_cast<const int32_t*>(memory.data());
  Words total = hn::Zero(kI32);
  for (size_t i = 0; i < length; i += kLanes) {
    PLIMSOLL_UNROLL
    for (size_t stream = 0; stream < kStreams; ++stream) {
      prefetch_to_l2(words + stream * length + i + 1024);
      total = hn::Xor(total, hn::LoadU(kI32, words + stream * length + i));
    }
  }
  return hn::ReduceSum(kI32, total);
}

uint64_t spin_simd(uint64_t rounds) {
  constexpr size_t kChains = 12;
  Words sums[kChains];
  PLIMSOLL_UNROLL
  for (size_t i = 0; i < kChains; ++i) sums[i] = hn::Iota(kI32, i);
  const Words factor = hn::Set(kI32, hwy::Unpredictable1());
  for (uint64_t round = 0; round < rounds; ++round) {
    PLIMSOLL_UNROLL
    for (Words& sum : sums) sum = Dot<15, 8>::add_step(sum, factor, sum);
  }
  Words total = hn::Zero(kI32);
  PLIMSOLL_UNROLL
  for (const Words sum : sums) total = hn::Xor(total, sum);
  hwy::PreventElision(hn::ReduceSum(kI32, total));
  return rounds * kChains * kLanes * 4;
}

}  // namespace plimsoll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plimsoll {

HWY_EXPORT(stream_simd);
HWY_EXPORT(spin_simd);

int32_t stream_through(std::span<const std::byte> memory) { return HWY_DYNAMIC_DISPATCH(stream_simd)(memory); }
uint64_t spin_int8_products(uint64_t rounds) { return HWY_DYNAMIC_DISPATCH(spin_simd)(rounds); }

}  // namespace plimsoll
#endif

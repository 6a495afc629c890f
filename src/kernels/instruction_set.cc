#include "kernels/instruction_set.h"

#include <hwy/highway.h>

#include <algorithm>

#include "base/system.h"
#include "kernels/matmul.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace plimsoll {

using Matmul = decltype(matmul);
// clang-format off
namespace usual_products { Matmul matmul; }
namespace avx_vnni_products { Matmul matmul; }
namespace avx512_vnni_products { Matmul matmul; }
namespace neon_dot_products { Matmul matmul; }
// clang-format on

namespace {

struct InstructionSet {
  std::string_view name;
  int64_t target;  // Highway's, for all the other kernels
  Matmul* products = usual_products::matmul;
};

// Those that are better than `target` by their products alone.
void add_dot_products(int64_t target, std::vector<InstructionSet>& sets) {
#if HWY_ARCH_X86
  if (target != HWY_AVX2) return;
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back({"AVX512_VNNI", target, avx512_vnni_products::matmul});
  }
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (__get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & bit_AVXVNNI) != 0)
    sets.push_back({"AVX_VNNI", target, avx_vnni_products::matmul});
#elif HWY_ARCH_ARM_A64
  if (target == HWY_NEON_WITHOUT_AES && has_arm_dot_product())
    sets.push_back({"NEON_DOT", target, neon_dot_products::matmul});
#endif
}

const std::vector<InstructionSet>& usable_sets() {
  static const std::vector<InstructionSet> usable = [] {
    std::vector<InstructionSet> sets;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      add_dot_products(target, sets);
      sets.push_back({hwy::TargetName(target), target});
    }
    return sets;
  }();
  return usable;
}

// Remembered here, because asking Highway for its targets also sends the kernels back to the best one.
InstructionSet& chosen_set() {
  static InstructionSet set = usable_sets().front();
  return set;
}

}  // namespace

void matmul(const WeightView& weights, const InputRows& inputs, float* out, size_t out_stride) {
  chosen_set().products(weights, inputs, out, out_stride);
}

std::vector<std::string_view> instruction_sets() {
  std::vector<std::string_view> names;
  for (const InstructionSet& set : usable_sets()) names.push_back(set.name);
  return names;
}

std::string_view instruction_set() { return chosen_set().name; }

bool fuses_products() { return HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && chosen_set().target <= HWY_AVX2); }

bool use_instruction_set(std::string_view name) {
  const auto set = std::ranges::find(usable_sets(), name, &InstructionSet::name);
  if (set == usable_sets().end()) return false;
  chosen_set() = *set;
  hwy::DisableTargets(~set->target);
  return true;
}

}  // namespace plimsoll

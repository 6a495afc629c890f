#include "kernels/instruction_set.h"

#include <hwy/highway.h>

namespace plimsoll {
namespace {

const std::vector<int64_t>& usable_targets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

// Remembered here, because asking Highway for its targets also sends the kernels back to the best one.
int64_t& chosen_target() {
  static int64_t target = usable_targets().front();
  return target;
}

}  // namespace

std::vector<std::string_view> instruction_sets() {
  std::vector<std::string_view> names;
  for (const int64_t target : usable_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

std::string_view instruction_set() { return hwy::TargetName(chosen_target()); }

bool fuses_products() { return HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && chosen_target() <= HWY_AVX2); }

bool use_instruction_set(std::string_view name) {
  for (const int64_t target : usable_targets()) {
    if (name != hwy::TargetName(target)) continue;
    chosen_target() = target;
    hwy::DisableTargets(~target);
    return true;
  }
  return false;
}

}  // namespace plimsoll

#include "reason/settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

constexpr uint32_t kMostRounds = 64, kMostTraces = 1024, kLongestChunk = 1U << 24;
constexpr uint32_t kUsualSubsample = 4, kUsualTail = 4096;

Status check_range(Setting setting, uint32_t value, uint32_t most, std::optional<Setting> bound = {}) {
  if (value >= 1 && value <= most) return {};
  return bad_usage("{} must lie between 1 and {}{}, not {}", name_of(setting), most,
                   bound ? fmt::format(" ({})", name_of(*bound)) : "", value);
}

}  // namespace

Result<ReasonSettings> reason_preset(std::string_view name) {
  if (name == "default-16gb") return ReasonSettings{};
  if (name == "paper-16k") return ReasonSettings{.parallel = 4};
  if (name == "paper-headline-40k") return ReasonSettings{.parallel = 16, .chunk_tokens = 40960};
  return bad_usage("there is no preset {:?}; use default-16gb, paper-16k or paper-headline-40k", name.substr(0, 60));
}

Result<ReasonSettings> completed(ReasonSettings settings) {
  TRY(check_range(Setting::kReasonRounds, settings.rounds, kMostRounds));
  TRY(check_range(Setting::kReasonParallel, settings.parallel, kMostTraces));
  TRY(check_range(Setting::kReasonChunkTokens, settings.chunk_tokens, kLongestChunk));
  settings.subsample = settings.subsample.value_or(std::min(kUsualSubsample, settings.parallel));
  TRY(check_range(Setting::kReasonSubsample, *settings.subsample, settings.parallel, Setting::kReasonParallel));
  settings.tail_tokens = settings.tail_tokens.value_or(std::clamp(settings.chunk_tokens / 2, 1U, kUsualTail));
  TRY(check_range(Setting::kReasonTailTokens, *settings.tail_tokens, settings.chunk_tokens,
                  Setting::kReasonChunkTokens));
  TRY(check_range(Setting::kReasonWidth, settings.width.value_or(1), kMostTraces));
  settings.width = std::min(settings.width.value_or(kMostTraces), settings.parallel);
  if (!(settings.memory_fraction > 0 && settings.memory_fraction <= 1)) {
    return bad_usage("{} must be above 0 and at most 1, not {}", name_of(Setting::kReasonMemoryFraction),
                     settings.memory_fraction);
  }
  return settings;
}

Sampling never_greedy(Sampling defaults) {
  if (defaults.temperature == 0) defaults.temperature = 1;
  if (defaults.top_k == 1) defaults.top_k = 0;
  return defaults;
}

}  // namespace plimsoll

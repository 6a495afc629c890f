// Errors and warnings name a setting as this API does, such as "Options::memory". A program with flags or fields of
// its own puts those in with reword().
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace plimsoll {

// Those that messages name.
enum class Setting : uint8_t {
  kChatTemplate,
  kRawPrompt,
  kMemory,
  kContext,
  kParallel,
  kChunk,
  kThreads,
  kKvTypes,
  kMaxBuffer,
  kExpertCache,
  kDraft,
  kPrefixEntries,
  kCacheDir,
  kCacheDirSize,
  kGpu,
  kGpuMemory,
  kRanks,
  kDenseAttention,
  kMaxTokens,
  kReasonRounds,
  kReasonParallel,
  kReasonSubsample,
  kReasonChunkTokens,
  kReasonTailTokens,
  kReasonWidth,
  kReasonMemoryFraction,
  kReasonAutoSerial,
};

std::string_view name_of(Setting setting);

// The message, with `word(setting)` in place of each setting's name.
std::string reword(std::string_view message, const std::function<std::string_view(Setting)>& word);

}  // namespace plimsoll

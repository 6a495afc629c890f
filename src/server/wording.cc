#include "server/wording.h"

#include "plimsoll/settings.h"

namespace plimsoll::server {
namespace {

std::string_view flag_of(Setting setting) {
  switch (setting) {
    case Setting::kChatTemplate:
      return "--chat-template FILE";
    case Setting::kRawPrompt:
      return "--raw";
    case Setting::kMemory:
      return "--memory";
    case Setting::kContext:
      return "--context";
    case Setting::kParallel:
      return "--parallel";
    case Setting::kChunk:
      return "--chunk";
    case Setting::kThreads:
      return "--threads";
    case Setting::kKvTypes:
      return "--kv-type";
    case Setting::kMaxBuffer:
      return "--max-buffer";
    case Setting::kExpertCache:
      return "--expert-cache";
    case Setting::kDraft:
      return "--draft";
    case Setting::kPrefixEntries:
      return "--prefix-entries";
    case Setting::kCacheDir:
      return "--cache-dir";
    case Setting::kCacheDirSize:
      return "--cache-dir-size";
    case Setting::kGpu:
      return "--gpu";
    case Setting::kGpuMemory:
      return "--gpu-memory";
    case Setting::kRanks:
      return "--machines";
    case Setting::kDenseAttention:
      return "--dense-attention";
    case Setting::kMaxTokens:
      return "--max-tokens";
    case Setting::kReasonRounds:
      return "--rounds";
    case Setting::kReasonParallel:
      return "--parallel";
    case Setting::kReasonSubsample:
      return "--subsample";
    case Setting::kReasonChunkTokens:
      return "--chunk-tokens";
    case Setting::kReasonTailTokens:
      return "--tail-tokens";
    case Setting::kReasonWidth:
      return "--width";
    case Setting::kReasonMemoryFraction:
      return "--memory-fraction";
    case Setting::kReasonAutoSerial:
      return "--no-auto-serial";
  }
  return name_of(setting);
}

std::string_view field_of(Setting setting) {
  switch (setting) {
    case Setting::kMaxTokens:
      return "max_tokens";
    case Setting::kReasonRounds:
      return "reason.rounds";
    case Setting::kReasonParallel:
      return "reason.parallel";
    case Setting::kReasonSubsample:
      return "reason.subsample";
    case Setting::kReasonChunkTokens:
      return "reason.chunk_tokens";
    case Setting::kReasonTailTokens:
      return "reason.tail_tokens";
    case Setting::kReasonWidth:
      return "reason.width";
    case Setting::kReasonAutoSerial:
      return "reason.auto_serial";
    default:
      return flag_of(setting);
  }
}

}  // namespace

std::string in_flags(std::string_view message) { return reword(message, flag_of); }

std::string in_fields(std::string_view message) {
  constexpr std::string_view kRemedy = "use --context";
  std::string text = reword(message, field_of);
  if (const size_t at = text.find(kRemedy); at != std::string::npos) {
    text.replace(at, kRemedy.size(), "start the server with --context");
  }
  return text;
}

}  // namespace plimsoll::server

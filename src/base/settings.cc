#include "plimsoll/settings.h"

#include <optional>

namespace plimsoll {
namespace {

constexpr std::string_view kNameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_:";

std::optional<Setting> setting_named(std::string_view name) {
  for (uint8_t index = 0; !name_of(Setting{index}).empty(); ++index) {
    if (name_of(Setting{index}) == name) return Setting{index};
  }
  return std::nullopt;
}

}  // namespace

std::string_view name_of(Setting setting) {
  switch (setting) {
    case Setting::kChatTemplate:
      return "OpenOptions::chat_template";
    case Setting::kRawPrompt:
      return "Vocabulary::raw_prompt";
    case Setting::kMemory:
      return "Options::memory";
    case Setting::kContext:
      return "Options::context";
    case Setting::kParallel:
      return "Options::parallel";
    case Setting::kChunk:
      return "Options::chunk";
    case Setting::kThreads:
      return "Options::threads";
    case Setting::kKvTypes:
      return "Options::kv_types";
    case Setting::kMaxBuffer:
      return "Options::max_buffer";
    case Setting::kExpertCache:
      return "Options::expert_cache";
    case Setting::kDraft:
      return "Options::draft";
    case Setting::kPrefixEntries:
      return "Options::prefix_entries";
    case Setting::kCacheDir:
      return "Options::cache_dir";
    case Setting::kCacheDirSize:
      return "Options::cache_dir_size";
    case Setting::kGpu:
      return "Options::gpu";
    case Setting::kGpuMemory:
      return "Options::gpu_memory";
    case Setting::kRanks:
      return "Options::ranks";
    case Setting::kDenseAttention:
      return "Options::dense_attention";
    case Setting::kMaxTokens:
      return "Request::max_tokens";
    case Setting::kReasonRounds:
      return "ReasonSettings::rounds";
    case Setting::kReasonParallel:
      return "ReasonSettings::parallel";
    case Setting::kReasonSubsample:
      return "ReasonSettings::subsample";
    case Setting::kReasonChunkTokens:
      return "ReasonSettings::chunk_tokens";
    case Setting::kReasonTailTokens:
      return "ReasonSettings::tail_tokens";
    case Setting::kReasonWidth:
      return "ReasonSettings::width";
    case Setting::kReasonMemoryFraction:
      return "ReasonSettings::memory_fraction";
    case Setting::kReasonAutoSerial:
      return "ReasonSettings::auto_serial";
  }
  return {};
}

std::string reword(std::string_view message, const std::function<std::string_view(Setting)>& word) {
  std::string text;
  while (!message.empty()) {
    const std::string_view run = message.substr(0, message.find_first_not_of(kNameCharacters));
    const std::string_view name = run.substr(0, run.find_last_not_of(':') + 1);  // a colon may follow it
    const std::string_view taken = name.empty() ? message.substr(0, 1) : name;
    const std::optional<Setting> setting = setting_named(taken);
    text += setting ? word(*setting) : taken;
    message.remove_prefix(taken.size());
  }
  return text;
}

}  // namespace plimsoll

#include "text/chat/reasoning_settings.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bitset>
#include <optional>
#include <string>

namespace plimsoll {
namespace {

using Json = nlohmann::ordered_json;
using Settings = std::vector<TemplateSetting>;

constexpr size_t kMedium = 2;
constexpr size_t kHigh = 3;
constexpr EffortLevels kUsualLevels = EffortScale().taken;
constexpr auto kBudgetsOfLevels = std::to_array<int64_t>({512, 1024, 4096, 16384});  // the rest have no bound
constexpr auto kOffLevels = std::to_array<std::string_view>({"none", "no_think", "off"});
constexpr std::string_view kNoLevel = "31415";  // digits, which a change of case leaves alone
constexpr size_t kMostNamesTried = 8;

constexpr auto kRareSwitches =
    std::to_array<std::string_view>({"reasoning", "enable_reasoning", "thinking_mode", "thinking_option"});
constexpr auto kOffAndOn =
    std::to_array<std::array<std::string_view, 2>>({{"disabled", "enabled"}, {"chat", "thinking"}, {"off", "on"}});

size_t level_of(std::string_view word) { return std::ranges::find(kEffortLevels, word) - kEffortLevels.begin(); }

// Of two that are as near, the higher.
size_t nearest(EffortLevels taken, size_t wanted) {
  for (size_t distance = 0; distance < kEffortLevels.size(); ++distance) {
    if (wanted + distance < kEffortLevels.size() && taken[wanted + distance]) return wanted + distance;
    if (distance <= wanted && taken[wanted - distance]) return wanted - distance;
  }
  return wanted;
}

Settings usual_switches(bool thinking) { return {{"enable_thinking", thinking}, {"thinking", thinking}}; }

// The prompt for one question; empty if the template refuses.
std::string prompt_with(const ChatTemplate& chat_template, const Settings& settings) {
  Json variables = Json::parse(R"({"messages": [{"role": "user", "content": "ASK"}], "add_generation_prompt": true})");
  for (const TemplateSetting& setting : settings) {
    std::visit([&](const auto& value) { variables[setting.name] = value; }, setting.value);
  }
  return chat_template.probe(variables);
}

// Templates use these names for their own ends too, so one counts only if nothing usual switches thinking and it does.
std::optional<ThinkingSwitch> find_rare_switch(const ChatTemplate& chat_template) {
  const auto differ = [&](const Settings& off, const Settings& on) {
    const std::string first = prompt_with(chat_template, off);
    const std::string second = prompt_with(chat_template, on);
    return !first.empty() && !second.empty() && first != second;
  };
  for (const std::string_view name : kRareSwitches) {
    if (!chat_template.has_name(name)) continue;
    if (differ(usual_switches(false), usual_switches(true))) break;
    for (const auto& [off, on] : kOffAndOn) {
      if (differ({{name, off}}, {{name, on}})) return ThinkingSwitch{name, off, on};
    }
    if (differ({{name, false}}, {{name, true}})) return ThinkingSwitch{name, false, true};
  }
  return std::nullopt;
}

// A template refuses a word that it does not know, prints it, or falls back on a level of its own. Nothing if the
// variable makes no difference.
std::optional<EffortScale> find_scale(const ChatTemplate& chat_template, std::string_view name) {
  const auto prompt_at = [&](std::string_view level) {
    Settings settings = usual_switches(true);
    settings.push_back({name, level});
    return prompt_with(chat_template, settings);
  };
  const std::string fallback = prompt_at(kNoLevel);
  EffortLevels spelled, distinct, falling_back;
  for (size_t level = 0; level < kEffortLevels.size(); ++level) {
    spelled[level] = chat_template.has_literal(kEffortLevels[level]);
    const std::string prompt = prompt_at(kEffortLevels[level]);
    if (!prompt.empty()) (prompt == fallback ? falling_back : distinct).set(level);
  }
  if (fallback.find(kNoLevel) != std::string::npos) return EffortScale{name, distinct & (kUsualLevels | spelled)};

  EffortScale scale{name, distinct | (falling_back & spelled)};
  bool fallback_is_named = (falling_back & spelled).any();
  bool off_is_distinct = false;
  for (const std::string_view off : kOffLevels) {
    const std::string prompt = chat_template.has_literal(off) ? prompt_at(off) : "";
    if (prompt.empty() || (prompt == fallback && fallback_is_named)) continue;
    scale.off = off;
    scale.is_off_by_default = prompt == prompt_with(chat_template, usual_switches(true));
    (prompt == fallback ? fallback_is_named : off_is_distinct) = true;
    break;
  }
  if (!fallback_is_named) scale.taken |= falling_back & kUsualLevels;
  return distinct.any() || off_is_distinct ? std::optional(scale) : std::nullopt;
}

// The level for which a name like low_effort is a flag.
std::optional<size_t> flagged_level(std::string_view name) {
  const size_t level = level_of(name.substr(0, name.rfind("_effort")));
  return level < kHigh && name.ends_with("_effort") ? std::optional(level) : std::nullopt;
}

std::optional<EffortScale> find_scale(const ChatTemplate& chat_template) {
  std::vector<std::string_view> names = chat_template.names([](std::string_view name) {
    const bool is_about_thinking = name.starts_with("reasoning_") || name.starts_with("thinking_");
    return name.ends_with("effort") || (is_about_thinking && (name.ends_with("_level") || name.ends_with("_strength")));
  });
  std::erase_if(names, flagged_level);
  std::ranges::stable_sort(names, {}, &std::string_view::size);  // longer ones are mostly the template's own copies
  names.resize(std::min(names.size(), kMostNamesTried));
  for (const std::string_view name : names) {
    if (const std::optional<EffortScale> scale = find_scale(chat_template, name)) return scale;
  }
  // It may matter only beside tools or a system message.
  return chat_template.has_name("reasoning_effort") ? std::optional(EffortScale{"reasoning_effort"}) : std::nullopt;
}

std::optional<TemplateSetting> setting_on(const EffortScale& scale, const Conversation& conversation) {
  if (conversation.thinking == false && !scale.off.empty()) return TemplateSetting{scale.name, scale.off};
  const bool has_effort = is_effort_level(conversation.effort);
  if (!has_effort && !(conversation.thinking == true && scale.is_off_by_default)) return std::nullopt;
  return TemplateSetting{scale.name,
                         kEffortLevels[nearest(scale.taken, has_effort ? level_of(conversation.effort) : kMedium)]};
}

// Without its flags, such a template is at the level high.
std::optional<TemplateSetting> effort_flag(const ReasoningControls& controls, size_t wanted) {
  EffortLevels taken = EffortLevels().set(kHigh);
  for (size_t level = 0; level < kHigh; ++level) taken[level] = !controls.effort_flags[level].empty();
  const std::string_view flag = controls.effort_flags[nearest(taken, wanted)];
  return flag.empty() ? std::nullopt : std::optional(TemplateSetting{flag, true});
}

std::optional<int64_t> budget_of(const Conversation& conversation, bool stands_for_effort) {
  if (conversation.thinking == false) return 0;
  if (conversation.thinking_budget) return *conversation.thinking_budget;
  const size_t level = level_of(conversation.effort);
  return stands_for_effort && level < kBudgetsOfLevels.size() ? std::optional(kBudgetsOfLevels[level]) : std::nullopt;
}

}  // namespace

ReasoningControls find_reasoning_controls(const ChatTemplate& chat_template) {
  ReasoningControls controls{.rare_switch = find_rare_switch(chat_template),
                             .scale = find_scale(chat_template),
                             .takes_budget = chat_template.has_name("thinking_budget")};
  for (const std::string_view name : chat_template.names([](auto it) { return flagged_level(it).has_value(); })) {
    controls.effort_flags[*flagged_level(name)] = name;
  }
  return controls;
}

Settings reasoning_settings(const ReasoningControls& controls, const Conversation& conversation) {
  Settings settings;
  const auto add = [&](const std::optional<TemplateSetting>& setting) {
    if (setting) settings.push_back(*setting);
  };
  if (conversation.thinking) {
    settings = usual_switches(*conversation.thinking);
    if (const auto& rare = controls.rare_switch)
      settings.push_back({rare->name, *conversation.thinking ? rare->on : rare->off});
  }
  const std::optional<EffortScale>& scale = controls.scale;
  if (scale) add(setting_on(*scale, conversation));
  if (!scale && is_effort_level(conversation.effort)) add(effort_flag(controls, level_of(conversation.effort)));
  const std::optional<int64_t> budget = budget_of(conversation, !scale);
  if (budget && controls.takes_budget) settings.push_back({"thinking_budget", *budget});
  return settings;
}

bool is_effort_level(std::string_view word) { return level_of(word) < kEffortLevels.size(); }

}  // namespace plimsoll

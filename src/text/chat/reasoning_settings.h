// How a template is told whether to think, and how hard.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "plimsoll/conversation.h"
#include "text/chat_template.h"

namespace plimsoll {

// A variable of the template. Its texts last as long as the template.
struct TemplateSetting {
  using Value = std::variant<bool, int64_t, std::string_view>;
  std::string_view name;
  Value value;
};

inline constexpr auto kEffortLevels =
    std::to_array<std::string_view>({"minimal", "low", "medium", "high", "xhigh", "max"});
using EffortLevels = std::bitset<kEffortLevels.size()>;

// A variable that turns thinking off and on.
struct ThinkingSwitch {
  std::string_view name;
  TemplateSetting::Value off, on;
};

// A variable that takes a level of effort.
struct EffortScale {
  std::string_view name;
  EffortLevels taken = 0b001110;  // low, medium and high
  std::string_view off;           // the level that means no thinking, if there is one
  bool is_off_by_default = false;
};

// The variables by which a template's reasoning is steered.
struct ReasoningControls {
  std::optional<ThinkingSwitch> rare_switch;  // where the usual ones do nothing
  std::optional<EffortScale> scale;
  std::array<std::string_view, kEffortLevels.size()> effort_flags;  // such as low_effort, by level
  bool takes_budget = false;
};

ReasoningControls find_reasoning_controls(const ChatTemplate& chat_template);

// The conversation's thinking, effort and budget, under the names and in the words that this template takes.
std::vector<TemplateSetting> reasoning_settings(const ReasoningControls& controls, const Conversation& conversation);

// Whether Conversation::effort may be this.
bool is_effort_level(std::string_view word);

}  // namespace plimsoll

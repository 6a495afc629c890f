// How a template is told whether to think, and how hard.
#pragma once

#include <cstdint>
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

// The conversation's thinking, effort and budget, under the names and in the words that this template takes.
std::vector<TemplateSetting> find_reasoning_settings(const ChatTemplate& chat_template,
                                                     const Conversation& conversation);

// Whether Conversation::effort may be this.
bool is_effort_level(std::string_view word);

}  // namespace plimsoll

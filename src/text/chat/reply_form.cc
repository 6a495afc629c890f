#include "text/chat/reply_form.h"

namespace plimsoll {

void CallableTool::add_parameter(std::string_view key, JsonTypes types) {
  parameters_.append(1, static_cast<char>(types)).append(key) += '\n';
}

JsonTypes CallableTool::types_of(std::string_view key) const {
  JsonTypes other = kStringType;
  for (std::string_view rest = parameters_; !rest.empty();) {
    const auto types = static_cast<JsonTypes>(rest[0]);
    const std::string_view listed = rest.substr(1, rest.find('\n', 1) - 1);
    if (listed == key) return types;
    if (listed.empty()) other = types;
    rest.remove_prefix(listed.size() + 2);
  }
  return other;
}

}  // namespace plimsoll

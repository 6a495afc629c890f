#include "server/prompt_history.h"

#include <algorithm>

namespace plimsoll::server {

std::string PromptHistory::add(uint64_t number, std::span<const Token> prompt) {
  const auto common = [&](const Entry& entry) {
    return static_cast<size_t>(std::ranges::mismatch(prompt, entry.prompt).in1 - prompt.begin());
  };
  const auto nearest = std::ranges::max_element(entries_, {}, common);
  const size_t shared = nearest == entries_.end() ? 0 : common(*nearest);
  std::string relation = "new";
  if (shared > 0 && shared == nearest->prompt.size()) {
    relation = "extends #" + std::to_string(nearest->number);
    entries_.erase(nearest);
  } else if (shared > 0) {
    relation = "diverges from #" + std::to_string(nearest->number) + " at token " + std::to_string(shared);
  }
  entries_.push_front({number, {prompt.begin(), prompt.end()}});
  if (entries_.size() > kPrompts) entries_.pop_back();
  return relation;
}

}  // namespace plimsoll::server

#include "text/chat/text_rules.h"

#include <map>

#include "text/chat/call_syntax.h"

namespace plimsoll {
namespace {

constexpr uint32_t kMostIdBytes = 32;

StateId id_rule(GrammarBuilder& builder) {
  std::bitset<256> bytes;
  for (size_t byte = 0; byte < bytes.size(); ++byte) bytes[byte] = is_id_byte(static_cast<char>(byte));
  const StateId more = builder.placeholder();
  const StateId id = builder.count({.most = kMostIdBytes}, builder.any_of(bytes, more));
  builder.define(more, builder.either(id, kReturnState));
  return id;
}

}  // namespace

StateId syntax_pattern(GrammarBuilder& builder, std::string_view pattern, StateId next) {
  const size_t at = pattern.find_first_of("~#(");
  if (at == std::string_view::npos) return builder.literal(pattern, next);
  const size_t end = pattern[at] == '(' ? pattern.find(')', at) : at;
  next = syntax_pattern(builder, pattern.substr(end + 1), next);
  if (pattern[at] == '~') next = builder.gap(next);
  if (pattern[at] == '#') next = builder.call(id_rule(builder), next);
  if (end > at) next = builder.either(syntax_pattern(builder, pattern.substr(at + 1, end - at - 1), next), next);
  return builder.literal(pattern.substr(0, at), next);
}

// There is a state for each start of a marker, and the text is in that of the longest one with which it ends.
StateId text_until(GrammarBuilder& builder, StateId start, std::span<const GrammarBuilder::Word> markers,
                   StateId exit) {
  std::map<std::string, StateId> begun = {{"", start}};
  std::bitset<256> used;
  for (const auto& [text, next] : markers) {
    used |= byte_set(text);
    for (size_t size = 1; size < text.size(); ++size) {
      if (!begun.contains(text.substr(0, size))) begun[text.substr(0, size)] = builder.placeholder();
    }
  }
  const auto after = [&](std::string text) {
    for (const auto& marker : markers) {
      if (text.ends_with(marker.text)) return marker.next;
    }
    while (!begun.contains(text)) text.erase(0, 1);
    return begun[text];
  };
  for (const auto& [text, state] : begun) {
    std::map<StateId, std::bitset<256>> moves = {{start, ~used}};
    for (size_t byte = 0; byte < used.size(); ++byte) {
      if (used[byte]) moves[after(text + static_cast<char>(byte))].set(byte);
    }
    StateId all = exit;
    for (const auto& [next, bytes] : moves) all = builder.either(builder.any_of(bytes, next), all);
    builder.define(state, all);
  }
  return start;
}

StateId first_in_text(GrammarBuilder& builder, std::span<const GrammarBuilder::Word> markers, StateId unmarked) {
  if (markers.empty()) return unmarked;
  for (const char& space : kWhiteSpace) unmarked = builder.unless({&space, 1}, unmarked);
  for (const auto& marker : markers) unmarked = builder.unless(marker.text, unmarked);
  for (const auto& [text, next] : markers) unmarked = builder.either(builder.literal(text, next), unmarked);
  const StateId loop = builder.placeholder();
  return builder.define(loop, builder.either(builder.any_of(byte_set(kWhiteSpace), loop), unmarked));
}

}  // namespace plimsoll

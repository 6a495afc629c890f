#include "text/grammar/string_pattern.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <ranges>

#include "base/errors.h"
#include "text/grammar/regex_rule.h"
#include "text/tokenizer/unicode.h"

namespace plimsoll {
namespace {

constexpr size_t kMostPatternBytes = 1024;
constexpr uint32_t kMostGroupDepth = 16;
constexpr uint32_t kMostRepeats = 1024;
constexpr uint32_t kMostSteps = 100'000;

using ByteSet = std::bitset<256>;

ByteSet span_of(uint8_t low, uint8_t high) { return (~ByteSet() >> (255 - high + low)) << low; }

struct Node {
  enum class Kind : uint8_t { kSequence, kChoice, kRepeat, kCharacter };

  Kind kind = Kind::kSequence;
  std::vector<Node> parts;
  CountRange repeats;
  ByteSet ascii;
  bool all_non_ascii = false;
  std::string_view non_ascii;  // one character

  bool may_be_empty() const {
    if (kind == Kind::kCharacter) return false;
    if (kind == Kind::kChoice) return std::ranges::any_of(parts, &Node::may_be_empty);
    return (kind == Kind::kRepeat && repeats.least == 0) || std::ranges::all_of(parts, &Node::may_be_empty);
  }
};

Node character(const ByteSet& ascii, bool all_non_ascii = false) {
  return {.kind = Node::Kind::kCharacter, .ascii = ascii & span_of(0, 127), .all_non_ascii = all_non_ascii};
}
Node any_character() { return character(~byte_set("\n\r"), true); }
Node repeat(Node part, CountRange repeats) {
  Node node{.kind = Node::Kind::kRepeat, .repeats = repeats};
  node.parts.push_back(std::move(part));
  return node;
}

class Parser {
 public:
  explicit Parser(std::string_view pattern, bool whole = false) : rest_(pattern), whole_(whole) {}

  std::optional<Node> parse() {
    Node node = choice(0);
    return supported_ && rest_.empty() ? std::optional(std::move(node)) : std::nullopt;
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }
  char take_ascii() {
    require(!rest_.empty() && static_cast<uint8_t>(rest_[0]) < 128);
    if (!supported_) return 0;
    const char first = rest_[0];
    rest_.remove_prefix(1);
    return first;
  }
  void require(bool condition) { supported_ = supported_ && condition; }

  Node choice(uint32_t depth) {
    Node node{.kind = Node::Kind::kChoice};
    require(depth < kMostGroupDepth);
    do node.parts.push_back(sequence(depth));
    while (supported_ && take("|"));
    return node;
  }

  // Where it has no anchor, a pattern matches anywhere in the string.
  Node sequence(uint32_t depth) {
    Node node;
    if (depth == 0 && !take("^") && !whole_) node.parts.push_back(repeat(any_character(), {}));
    while (supported_ && !rest_.empty() && !byte_set("|)$")[static_cast<uint8_t>(rest_[0])]) {
      node.parts.push_back(quantified(atom(depth)));
    }
    if (depth == 0 && !take("$") && !whole_) node.parts.push_back(repeat(any_character(), {}));
    return node;
  }

  Node atom(uint32_t depth) {
    if (take("(?:") || take("(")) {
      Node group = choice(depth + 1);
      require(take(")"));
      return group;
    }
    if (take("[")) return character_class();
    if (take(".")) return any_character();
    if (take("\\")) return character(escape());
    if (const size_t size = tokenizing::first_character(rest_).size; size > 1) {
      Node node{.kind = Node::Kind::kCharacter, .non_ascii = rest_.substr(0, size)};
      rest_.remove_prefix(size);
      return node;
    }
    const char plain = take_ascii();
    require(!byte_set("^*+?{")[plain]);
    return character(span_of(plain, plain));
  }

  ByteSet escape() {
    const char letter = take_ascii();
    const ByteSet digits = span_of('0', '9');
    const std::array classes = {digits, digits | span_of('a', 'z') | span_of('A', 'Z') | byte_set("_"),
                                byte_set(" \t\n\r\f\v")};
    if (const size_t i = std::string_view("dwsDWS").find(letter); i != std::string_view::npos) {
      return i < classes.size() ? classes[i] : ~classes[i - classes.size()];
    }
    if (const size_t i = std::string_view("nrt").find(letter); i != std::string_view::npos) {
      return byte_set(std::string_view("\n\r\t").substr(i, 1));
    }
    require(std::isalnum(letter) == 0);
    return span_of(letter, letter);
  }

  ByteSet class_member() {
    if (take("\\")) return escape();
    const char plain = take_ascii();
    return span_of(plain, plain);
  }

  Node character_class() {
    const auto first_of = [](const ByteSet& set) { return static_cast<uint8_t>(255 - set.to_string().rfind('1')); };
    const bool negated = take("^");
    bool names_a_class = false;  // dialects differ on which other characters \s and \w hold
    ByteSet set;
    while (supported_ && !take("]")) {
      ByteSet member = class_member();
      names_a_class = names_a_class || member.count() > 1;
      if (member.count() == 1 && !rest_.starts_with("-]") && take("-")) {
        const ByteSet last = class_member();
        require(last.count() == 1 && first_of(member) <= first_of(last));
        if (supported_) member = span_of(first_of(member), first_of(last));
      }
      set |= member;
    }
    return character(negated ? ~set : set, negated && !names_a_class);
  }

  uint32_t number() {
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    require(error == std::errc() && value <= kMostRepeats);
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  Node quantified(Node part) {
    CountRange repeats;
    if (take("+")) {
      repeats.least = 1;
    } else if (take("?")) {
      repeats.most = 1;
    } else if (take("{")) {
      repeats.least = number();
      if (!take(",")) repeats.most = repeats.least;
      if (!repeats.most && !rest_.starts_with("}")) repeats.most = number();
      require(take("}") && !repeats.empty());
    } else if (!take("*")) {
      return part;
    }
    take("?");                                      // a lazy quantifier matches the same strings
    require(repeats.most || !part.may_be_empty());  // it would loop without taking a byte
    return repeat(std::move(part), repeats);
  }

  std::string_view rest_;
  bool whole_;
  bool supported_ = true;
};

struct Emitter {
  StateId emit(const Node& node, StateId next) {
    if (++steps > kMostSteps) return kDeadState;
    if (node.kind == Node::Kind::kCharacter) return b.count(length, emit_character(node, next));
    if (node.kind == Node::Kind::kRepeat) return emit_repeat(node.parts[0], node.repeats, next);
    StateId first = node.kind == Node::Kind::kSequence ? next : kDeadState;
    for (const Node& part : node.parts | std::views::reverse) {
      first = node.kind == Node::Kind::kSequence ? emit(part, first) : b.either(emit(part, next), first);
    }
    return first;
  }

  StateId emit_repeat(const Node& part, CountRange repeats, StateId next) {
    if (next == kDeadState) return kDeadState;
    StateId first = next;
    if (repeats.most) {
      for (uint32_t i = repeats.least; i < *repeats.most; ++i) first = b.either(emit(part, first), next);
    } else {
      const StateId loop = b.placeholder();
      first = b.define(loop, b.either(emit(part, loop), next));
    }
    for (uint32_t i = 0; i < repeats.least; ++i) first = emit(part, first);
    return first;
  }

  StateId emit_character(const Node& node, StateId next) {
    if (!node.non_ascii.empty()) return b.literal(node.non_ascii, next);
    if (!in_json)
      return b.either(b.any_of(node.ascii, next), node.all_non_ascii ? b.call(non_ascii, next) : kDeadState);
    StateId escaped = kDeadState;
    for (const std::string_view pair : {"\"\"", "\\\\", "\nn", "\rr", "\tt"}) {
      if (node.ascii[pair[0]]) escaped = b.either(b.literal(pair.substr(1), next), escaped);
    }
    const StateId plain = b.any_of(node.ascii & span_of(' ', '~') & ~byte_set("\"\\"), next);
    const StateId other = node.all_non_ascii ? b.call(non_ascii, next) : kDeadState;
    return b.either(b.literal("\\", escaped), b.either(other, plain));
  }

  GrammarBuilder& b;
  StateId non_ascii;
  CountRange length;
  bool in_json = true;
  uint32_t steps = 0;
};

// The 29th of February is allowed in the leap years that do not end a century.
#define PLIMSOLL_DATE                                                                                 \
  R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))" \
  R"(|[1-9]\d(0[48]|[2468][048]|[13579][26])-02-29))"
#define PLIMSOLL_TIME R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))"
#define PLIMSOLL_LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,38}[a-zA-Z0-9])?"
#define PLIMSOLL_OCTET R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"

constexpr auto kFormats = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"date", "^" PLIMSOLL_DATE "$"},
    {"time", "^" PLIMSOLL_TIME "$"},
    {"date-time", "^" PLIMSOLL_DATE "T" PLIMSOLL_TIME "$"},
    {"duration", R"(^P(\d+[YMWD]|(\d+D)?T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))$)"},
    {"email", R"(^[\w+'-]+(\.[\w+'-]+)*@([a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*\.)+[a-zA-Z]{2,}$)"},
    {"hostname", "^(" PLIMSOLL_LABEL R"(\.){0,5})" PLIMSOLL_LABEL "$"},
    {"ipv4", "^(" PLIMSOLL_OCTET R"(\.){3})" PLIMSOLL_OCTET "$"},
    {"uuid", "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"},
    {"uri", R"(^[a-z][a-z0-9+.-]*:([\w.~:/?@!$&'()*+,;=-]|%[0-9a-fA-F]{2})+(#[\w.~:/?@!$&'()*+,;=-]*)?$)"},
});

}  // namespace

std::optional<StateId> pattern_rest(const JsonRules& rules, std::string_view pattern, CountRange length, StateId next) {
  if (pattern.size() > kMostPatternBytes) return std::nullopt;
  const std::optional<Node> node = Parser(pattern).parse();
  if (!node) return std::nullopt;
  if (length.empty()) return kDeadState;
  GrammarBuilder& builder = rules.builder;
  Emitter emitter{builder, rules.non_ascii, length};
  const StateId first = emitter.emit(*node, builder.enough(length, builder.literal("\"", next)));
  return emitter.steps > kMostSteps ? std::nullopt : std::optional(first);
}

Result<StateId> regex_rule(GrammarBuilder& builder, std::string_view pattern) {
  const std::optional<Node> node = pattern.size() > kMostPatternBytes ? std::nullopt : Parser(pattern, true).parse();
  Emitter emitter{builder, JsonRules(builder).non_ascii, {}, false};
  const StateId rule = node ? emitter.emit(*node, kReturnState) : kDeadState;
  if (rule != kDeadState && emitter.steps <= kMostSteps) return rule;
  return bad_usage("the regular expression cannot be enforced while sampling; simplify it");
}

std::optional<std::string_view> pattern_of_format(std::string_view format) {
  for (const auto& [name, pattern] : kFormats) {
    if (name == format) return pattern;
  }
  return std::nullopt;
}

}  // namespace plimsoll

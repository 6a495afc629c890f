#include "text/grammar/regex.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/errors.h"
#include "base/utf8.h"

namespace plimsoll {
namespace {

using Kind = Regex::Kind;

constexpr size_t kMostPatternBytes = 4096;
constexpr uint32_t kMostGroupDepth = 24;
constexpr size_t kMostEdges = 65'536;  // of all its sets
constexpr size_t kStepsForProperty = 250'000;

Regex characters(CharSet sure, const CharSet& doubtful = {}) {
  CharSet possible = sure | doubtful;
  return {.kind = Kind::kCharacter, .sure = std::move(sure), .possible = std::move(possible)};
}
Regex character(char32_t code) { return characters({code, code}); }
Regex negated(const Regex& set) { return {.kind = Kind::kCharacter, .sure = ~set.possible, .possible = ~set.sure}; }

std::optional<char32_t> only_character(const Regex& set) {
  const std::vector<char32_t>& edges = set.possible.edges();
  return edges.size() == 2 && edges[0] + 1 == edges[1] ? std::optional(edges[0]) : std::nullopt;
}

Regex named_class(char32_t letter) {
  if (letter == 'w') return characters(CharSet::ranges(U"09AZ__az"), {0x80, kLastCharacter});
  if (letter == 'd')
    return characters({'0', '9'}, CharSet::ranges(U"\u0660\u1C59\uA620\uABF9\uFF10\uFF19\U000104A0\U0001FBF9"));
  return characters(
      CharSet::ranges(U"\t\r  \u00A0\u00A0\u1680\u1680\u2000\u200A\u2028\u2029\u202F\u202F\u205F\u205F\u3000\u3000"),
      CharSet::ranges(U"\x1C\x1F\x85\x85\uFEFF\uFEFF"));
}

class Parser {
 public:
  Parser(std::string_view pattern, SchemaBudget& budget) : rest_(pattern), budget_(budget) {}

  Result<Regex> parse() {
    require(rest_.size() <= kMostPatternBytes, "is longer than 4,096 bytes");
    read_flags();
    Regex regex = choice(0);
    require(rest_.empty(), "has a ) that closes nothing");
    if (trouble_ != nullptr) return bad_usage("{}", trouble_);
    return regex;
  }

 private:
  void require(bool condition, const char* trouble) {
    if (condition) return;
    if (trouble_ == nullptr) trouble_ = trouble;
    rest_ = {};
  }
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }
  char32_t take_character() {
    const Character first = first_character(rest_);
    rest_.remove_prefix(first.size);
    require(first.size > 0, "is cut short");
    return first.code;
  }
  std::string_view take_until(char end) {
    const std::string_view text = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(text.size());
    take_character();
    return text;
  }

  void read_flags() {
    const size_t end = rest_.find_first_not_of("isu", 2);
    if (!rest_.starts_with("(?") || end >= rest_.size() || rest_[end] != ')') return;
    const std::string_view flags = take_until(')');
    ignores_case_ = flags.find('i') != std::string_view::npos;
    dot_is_all_ = flags.find('s') != std::string_view::npos;
  }

  // Beyond ASCII, another case is only known to be possible.
  Regex in_any_case(Regex set) const {
    if (!ignores_case_) return set;
    for (char32_t upper = 'A'; upper <= 'Z'; ++upper) {
      const CharSet both = CharSet(upper, upper) | CharSet(upper + 32, upper + 32);
      if (!(set.sure & both).empty()) set.sure = set.sure | both;
    }
    const CharSet beyond(0x80, kLastCharacter);
    const CharSet like_ascii = CharSet::ranges(U"\u0130\u0131\u017F\u017F\u212A\u212A");
    set.possible = set.possible | set.sure | ((set.possible & beyond).empty() ? like_ascii : beyond);
    return set;
  }

  Regex choice(uint32_t depth) {
    Regex regex{.kind = Kind::kChoice};
    require(depth < kMostGroupDepth, "nests groups more than 24 deep");
    do regex.parts.push_back(sequence(depth));
    while (take("|"));
    return regex.parts.size() == 1 ? std::move(regex.parts[0]) : std::move(regex);
  }

  Regex sequence(uint32_t depth) {
    Regex regex;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      Regex part = atom(depth);
      edges_ += part.sure.edges().size() + part.possible.edges().size();
      require(edges_ <= kMostEdges && budget_.spend(ignores_case_ ? 200 : 8), "is too complex");
      regex.parts.push_back(quantified(std::move(part)));
    }
    return regex;
  }

  Regex atom(uint32_t depth) {
    if (take("(")) return group(depth + 1);
    if (take("[")) return character_class();
    if (take("^") || take("\\A")) return {.kind = Kind::kStart};
    if (take("$") || take("\\Z") || take("\\z")) return {.kind = Kind::kEnd};
    if (take("."))
      return negated(dot_is_all_ ? characters({}) : characters({'\n', '\n'}, CharSet::ranges(U"\r\r\u2028\u2029")));
    require(!rest_.starts_with("\\b") && !rest_.starts_with("\\B"), "has a word boundary");
    require(rest_.find_first_of("*+?") != 0, "has a quantifier with nothing to repeat");
    return in_any_case(class_member());
  }

  Regex group(uint32_t depth) {
    require(!rest_.starts_with("?<=") && !rest_.starts_with("?<!"), "has a lookbehind");
    Regex regex;
    if (take("?=")) {
      regex.kind = Kind::kAhead;
    } else if (take("?!")) {
      regex.kind = Kind::kNotAhead;
    } else if (take("?<") || take("?P<")) {
      take_until('>');
    } else {
      require(take("?:") || !rest_.starts_with('?'), "has a flag or a kind of group that is not supported");
    }
    regex.parts.push_back(choice(depth));
    require(take(")"), "has a ( that is not closed");
    return regex;
  }

  char32_t hexadecimal(size_t size) {
    const bool in_braces = take("{");
    const std::string_view digits = in_braces ? take_until('}') : rest_.substr(0, size);
    if (!in_braces) rest_.remove_prefix(digits.size());
    uint32_t code = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);
    require(error == std::errc() && end == digits.data() + (in_braces ? digits.size() : size) && code <= kLastCharacter,
            "has a malformed escape");
    return std::min<char32_t>(code, kLastCharacter);
  }

  char32_t code_unit() {
    const char32_t first = hexadecimal(4);
    if (first / 1024 != 0xD800 / 1024 || !take("\\u")) return first;
    const char32_t second = hexadecimal(4);
    require(second / 1024 == 0xDC00 / 1024, "has half a surrogate pair");
    return 0x10000 + first % 1024 * 1024 + second % 1024;
  }

  Regex property() {
    std::string name = take("{") ? std::string(take_until('}')) : std::string(1, static_cast<char>(take_character()));
    if (name == "Letter") name = "L";
    if (name == "Number") name = "N";
    require(budget_.spend(kStepsForProperty), "is too complex");
    const std::optional<CharSet> set = trouble_ == nullptr ? CharSet::with_property(name) : std::nullopt;
    require(set.has_value(), "names an unknown Unicode property");
    return characters(set.value_or(CharSet()), {CharSet::kLastWithProperty + 1, kLastCharacter});
  }

  Regex class_member() {
    if (!take("\\")) return character(take_character());
    const char32_t letter = take_character();
    if (letter == 'd' || letter == 'w' || letter == 's') return named_class(letter);
    if (letter == 'D' || letter == 'W' || letter == 'S') return negated(named_class(letter + 32));
    if (letter == 'p' || letter == 'P') return letter == 'p' ? property() : negated(property());
    if (letter == 'x') return character(hexadecimal(2));
    if (letter == 'u') return character(code_unit());
    if (letter == 'U') return character(hexadecimal(8));
    if (letter == '0' && rest_.find_first_of("01234567") != 0) return character(0);
    if (const size_t i = std::u32string_view(U"btnvfr").find(letter); i < 6) return character('\b' + i);
    require(letter != 'k' && (letter < '1' || letter > '9'), "has a backreference");
    require(letter > 127 || std::isalnum(static_cast<int>(letter)) == 0, "has an unknown escape");
    return character(letter);
  }

  Regex character_class() {
    const bool is_negated = take("^");
    require(!rest_.starts_with(']'), "has an empty class, on which dialects differ");
    Regex set = characters({});
    while (trouble_ == nullptr && !take("]")) {
      require(!rest_.starts_with("[:"), "has a POSIX class");
      Regex member = class_member();
      if (const auto low = only_character(member); low && !rest_.starts_with("-]") && take("-")) {
        const Regex last = class_member();
        const std::optional<char32_t> high = only_character(last);
        require(!high || *low <= *high, "has a range that runs backwards");
        const CharSet own = high ? CharSet(*low, std::max(*low, *high)) : member.sure | CharSet('-', '-');
        member = characters(own | last.sure, last.possible);
      }
      require(budget_.spend(set.possible.edges().size()), "is too complex");
      set = characters(set.sure | member.sure, set.possible | member.possible);
    }
    return is_negated ? negated(in_any_case(std::move(set))) : in_any_case(std::move(set));
  }

  // A brace that starts no quantifier is a plain character.
  std::optional<CountRange> braces() {
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    if (!rest_.starts_with('{') || end < 2 || end >= rest_.size() || rest_[end] != '}') return std::nullopt;
    const auto number = [&] {
      uint32_t value = 0;
      const auto [last, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
      rest_.remove_prefix(last - rest_.data());
      require(error == std::errc(), "has a malformed quantifier");
      return value;
    };
    take("{");
    CountRange repeats{.least = rest_.starts_with(',') ? 0 : number()};
    if (!take(",")) repeats.most = repeats.least;
    if (!repeats.most && !rest_.starts_with('}')) repeats.most = number();
    require(take("}") && !repeats.empty(), "has a malformed quantifier");
    return repeats;
  }

  Regex quantified(Regex part) {
    std::optional<CountRange> repeats;
    if (take("*")) {
      repeats = CountRange();
    } else if (take("+")) {
      repeats = CountRange{.least = 1};
    } else {
      repeats = take("?") ? CountRange{.most = 1} : braces();
    }
    if (!repeats) return part;
    take("?");  // a lazy quantifier matches the same strings
    Regex regex{.kind = Kind::kRepeat, .repeats = *repeats};
    regex.parts.push_back(std::move(part));
    return regex;
  }

  std::string_view rest_;
  SchemaBudget& budget_;
  const char* trouble_ = nullptr;
  size_t edges_ = 0;
  bool ignores_case_ = false;
  bool dot_is_all_ = false;
};

}  // namespace

Result<Regex> parse_regex(std::string_view pattern, SchemaBudget& budget) { return Parser(pattern, budget).parse(); }

}  // namespace plimsoll

#include "server/api/lark.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

#include "base/errors.h"

namespace plimsoll::server {
namespace {

constexpr size_t kMostGrammarBytes = 16 << 10;
constexpr size_t kMostRegexBytes = 4000;
constexpr size_t kMostDepth = 32;
constexpr size_t kMostBytesRead = 64 << 10;  // a rule is read again for each use
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kLowerCase = "abcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kNameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// The terminals that `%import common.NAME` offers.
constexpr auto kCommon = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"CR", R"(/\r/)"},
    {"LF", R"(/\n/)"},
    {"NEWLINE", R"(/\r?\n/+)"},
    {"WS", R"(/[\t\n\f\r ]+/)"},
    {"WS_INLINE", R"(/[\t ]+/)"},
    {"DIGIT", R"(/\d/)"},
    {"HEXDIGIT", R"(/[\dA-Fa-f]/)"},
    {"INT", R"(/\d+/)"},
    {"SIGNED_INT", R"(/[-+]?\d+/)"},
    {"DECIMAL", R"(/\d+\.\d*|\.\d+/)"},
    {"FLOAT", R"(/(\d+\.\d*|\.\d+)([Ee][-+]?\d+)?|\d+[Ee][-+]?\d+/)"},
    {"SIGNED_FLOAT", R"(/[-+]?((\d+\.\d*|\.\d+)([Ee][-+]?\d+)?|\d+[Ee][-+]?\d+)/)"},
    {"NUMBER", R"(/(\d+(\.\d*)?|\.\d+)([Ee][-+]?\d+)?/)"},
    {"SIGNED_NUMBER", R"(/[-+]?(\d+(\.\d*)?|\.\d+)([Ee][-+]?\d+)?/)"},
    {"LCASE_LETTER", "/[a-z]/"},
    {"UCASE_LETTER", "/[A-Z]/"},
    {"LETTER", "/[A-Za-z]/"},
    {"WORD", "/[A-Za-z]+/"},
    {"CNAME", R"(/[A-Z_a-z][\dA-Z_a-z]*/)"},
    {"ESCAPED_STRING", R"(/"(\\.|[^\n"\\])*"/)"},
    {"SH_COMMENT", "/#.*/"},
    {"CPP_COMMENT", R"("//" /.*/)"},
    {"SQL_COMMENT", "/--.*/"},
});

bool is_in(std::string_view set, char byte) { return set.find(byte) != std::string_view::npos; }
bool is_name(std::string_view word) { return !word.empty() && is_in(kNameBytes, word[0]); }
bool is_terminal(std::string_view name) { return name.find_first_of(kLowerCase) == std::string_view::npos; }

// Splits a grammar into names, numbers, literals with their flags, signs, and the line breaks that end a definition.
class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) { advance(); }

  std::string_view peek() const { return word_; }  // empty at the end
  std::string_view take() {
    const std::string_view taken = word_;
    advance();
    return taken;
  }
  bool take(std::string_view word) { return word_ == word && !take().empty(); }

  std::string_view take_line() {
    const char* begin = word_.data();
    while (!word_.empty() && word_ != "\n") advance();
    return {begin, word_.data()};
  }

 private:
  void advance() {
    const bool ends_line = skip_blanks();
    if (ends_line && !rest_.starts_with('|')) {
      word_ = line_break_;
      return;
    }
    word_ = rest_.substr(0, word_size());
    rest_.remove_prefix(word_.size());
  }

  bool skip_blanks() {
    bool ends_line = false;
    while (true) {
      if (rest_.starts_with("//") || rest_.starts_with('#')) {
        rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
      }
      if (rest_.empty() || !is_in(" \t\r\n", rest_[0])) return ends_line;
      if (rest_[0] == '\n' && !std::exchange(ends_line, true)) line_break_ = rest_.substr(0, 1);
      rest_.remove_prefix(1);
    }
  }

  size_t word_size() const {
    if (rest_.empty() || is_name(rest_)) return rest_.find_first_not_of(kNameBytes);
    if (rest_.starts_with("->") || rest_.starts_with("..")) return 2;
    if (!is_in("\"/", rest_[0])) return 1;
    for (size_t i = 1; i < rest_.size(); i += rest_[i] == '\\' ? 2 : 1) {
      if (rest_[i] != rest_[0]) continue;
      return rest_[0] == '/' ? rest_.find_first_not_of("imslux", i + 1) : i + 1 + rest_.substr(i + 1).starts_with('i');
    }
    return 1;  // a mark that nothing closes is a sign, which has no place anywhere
  }

  std::string_view rest_, word_, line_break_;
};

Error misplaced(std::string_view word) {
  if (word.empty() || word == "\n") return bad_usage("has a line that ends too soon");
  return bad_usage("has '{:.40}' in a place where it is not supported", word);
}

// Part of the regular expression. Groups are made only where they are needed, since they may not nest far.
struct Piece {
  enum class Binding : uint8_t { kChoice, kSequence, kAtom };

  std::string text;
  Binding binding = Binding::kSequence;

  std::string as(Binding least) const { return binding < least ? "(" + text + ")" : text; }
  Piece repeated(const std::string& times) const { return {as(Binding::kAtom) + times}; }
};
using enum Piece::Binding;

std::string escaped(char byte) { return is_in("\\^$.|?*+()[]{}", byte) ? std::string{'\\', byte} : std::string{byte}; }

Piece from_string(std::string_view word) {
  const bool any_case = word.ends_with('i');
  const std::string_view text = word.substr(1, word.rfind('"') - 1);
  Piece piece;
  for (size_t i = 0; i < text.size(); ++i) {
    const char lower = static_cast<char>(text[i] | ' ');
    const char escape = text[i] == '\\' && i + 1 < text.size() ? text[i + 1] : ' ';
    if (is_in("nrtfxuU", escape)) {
      const size_t digits = escape == 'x' ? 2 : escape == 'u' ? 4 : escape == 'U' ? 8 : 0;
      piece.text += text.substr(i, 2 + digits);
      i += 1 + digits;
    } else if (is_in("\\\"", escape)) {
      piece.text += escaped(text[++i]);
    } else if (any_case && is_in(kLowerCase, lower)) {
      piece.text += {'[', lower, static_cast<char>(lower & ~' '), ']'};
    } else {
      piece.text += escaped(text[i]);
    }
  }
  return piece;
}

// A schema's dot leaves out a carriage return too, which a patch for a Windows file needs.
Result<Piece> from_regex(std::string_view word) {
  const std::string_view text = word.substr(1, word.rfind('/') - 1), flags = word.substr(text.size() + 2);
  if (flags.find_first_not_of("su") != std::string_view::npos) return bad_usage("has the regex flags {:.8}", flags);
  Piece piece;
  bool in_class = false;
  int depth = 0;
  for (size_t i = 0; i < text.size() && depth >= 0; ++i) {
    if (text[i] == '\\') {
      piece.text += text.substr(i++, 2);
    } else if (text[i] == '.' && !in_class) {
      piece.text += is_in(flags, 's') ? R"(([^\n]|\n))" : R"([^\n])";
    } else {
      piece.text += text[i];
      in_class = in_class ? text[i] != ']' : text[i] == '[';
      if (!in_class && is_in("()", text[i])) depth += text[i] == '(' ? 1 : -1;
      if (!in_class && depth == 0 && text[i] == '|') piece.binding = kChoice;
    }
  }
  if (depth != 0 || in_class) return bad_usage("has brackets that do not pair in {:.40}", word);
  return piece;
}

Result<Piece> from_range(std::string_view first, std::string_view last) {
  if (last.size() < 3 || last[0] != '"') return misplaced(last);
  const auto bound = [](std::string_view word) { return word == R"("-")" ? "\\-" : from_string(word).text; };
  return Piece{"[" + bound(first) + "-" + bound(last) + "]", kAtom};
}

Result<std::string> read_count(Words& words) {
  const std::string_view count = words.take();
  if (count.empty() || count.find_first_not_of(kDigits) != std::string_view::npos) return misplaced(count);
  return std::string(count);
}

// Lark's own signs, and the braces that OpenAI's dialect adds.
Result<Piece> read_repeats(Words& words, Piece piece) {
  if (words.peek().size() == 1 && is_in("?*+", words.peek()[0])) return piece.repeated(std::string(words.take()));
  const bool in_braces = words.take("{");
  if (!in_braces && !words.take("~")) return piece;
  TRY_ASSIGN(std::string counts, in_braces && words.peek() == "," ? std::string("0") : read_count(words));
  if (words.take(in_braces ? "," : "..")) {
    TRY_ASSIGN(const std::string most, in_braces&& words.peek() == "}" ? std::string() : read_count(words));
    counts += "," + most;
  }
  if (in_braces && !words.take("}")) return misplaced(words.peek());
  return piece.repeated("{" + counts + "}");
}

class Translator {
 public:
  Result<std::string> translate(std::string_view grammar) && {
    if (grammar.size() > kMostGrammarBytes) return bad_usage("is longer than {}", Bytes(kMostGrammarBytes));
    for (Words words(grammar); !words.peek().empty();) {
      if (!words.take("\n")) TRY(words.take("%") ? read_directive(words) : read_definition(words));
    }
    if (!ignored_.empty()) {
      TRY_ASSIGN(const Piece skipped, expand_text(ignored_, true));
      gap_ = skipped.repeated("*").text;
    }
    TRY_ASSIGN(Piece whole, expand("start", false));
    return std::move(whole.text);
  }

 private:
  Status define(std::string_view name, std::string_view text) {
    if (!is_name(name)) return misplaced(name);
    return definitions_.emplace(name, text).second ? Status() : bad_usage("defines {:.40} twice", name);
  }

  // Marks and priorities shape only the parse tree.
  Status read_definition(Words& words) {
    words.take("!");
    words.take("?");
    const std::string_view name = words.take();
    if (words.take(".")) {
      words.take("-");
      TRY(read_count(words));
    }
    return words.take(":") ? define(name, words.take_line()) : misplaced(words.peek());
  }

  Status read_directive(Words& words) {
    if (words.take("ignore")) {
      ignored_.append(ignored_.empty() ? "" : "\n|").append(words.take_line());
      return {};
    }
    if (!words.take("import") || !words.take("common")) return misplaced(words.peek());
    const bool is_list = words.take("(");
    if (!is_list && !words.take(".")) return misplaced(words.peek());
    do {
      const std::string_view name = words.take();
      const auto found = std::ranges::find(kCommon, name, &decltype(kCommon)::value_type::first);
      if (found == kCommon.end()) return misplaced(name);
      TRY(define(words.take("->") ? words.take() : name, found->second));
    } while (is_list && words.take(","));
    return !is_list || words.take(")") ? Status() : misplaced(words.peek());
  }

  Result<Piece> expand(std::string_view name, bool in_terminal) {
    const auto found = definitions_.find(name);
    if (found == definitions_.end()) return bad_usage("has no rule {:.40}", name);
    if (std::ranges::count(path_, name) > 0) return bad_usage("has a rule, {:.40}, that leads back to itself", name);
    path_.push_back(name);
    Result<Piece> piece = expand_text(found->second, in_terminal);
    path_.pop_back();
    return piece;
  }

  Result<Piece> expand_text(std::string_view text, bool in_terminal) {
    bytes_read_ += text.size() + 1;
    if (bytes_read_ > kMostBytesRead) return too_large();
    Words words(text);
    return read_choice(words, "", in_terminal);
  }

  Result<Piece> read_choice(Words& words, std::string_view closing, bool in_terminal) {
    if (++depth_ > kMostDepth) return bad_usage("nests rules and groups more than {} deep", kMostDepth);
    TRY_ASSIGN(Piece choice, read_sequence(words, closing, in_terminal));
    while (words.take("|")) {
      TRY_ASSIGN(const Piece other, read_sequence(words, closing, in_terminal));
      choice = {choice.text + "|" + other.text, kChoice};
      if (choice.text.size() > kMostRegexBytes) return too_large();
    }
    --depth_;
    if (const std::string_view word = words.take(); word != closing) return misplaced(word);
    return choice;
  }

  Result<Piece> read_sequence(Words& words, std::string_view closing, bool in_terminal) {
    Piece sequence;
    while (words.peek() != closing && words.peek() != "|") {
      if (words.take("->")) return is_name(words.take()) ? Result<Piece>(std::move(sequence)) : misplaced("->");
      TRY_ASSIGN(Piece item, read_item(words, in_terminal));
      TRY_ASSIGN(item, read_repeats(words, std::move(item)));
      sequence = sequence.text.empty() ? std::move(item) : Piece{sequence.as(kSequence) + item.as(kSequence)};
      if (sequence.text.size() > kMostRegexBytes) return too_large();
    }
    return sequence;
  }

  Result<Piece> read_item(Words& words, bool in_terminal) {
    if (words.take("(")) return read_choice(words, ")", in_terminal);
    if (words.take("[")) {
      TRY_ASSIGN(const Piece optional, read_choice(words, "]", in_terminal));
      return optional.repeated("?");
    }
    if (is_name(words.peek()) && !is_terminal(words.peek())) return expand(words.take(), in_terminal);
    TRY_ASSIGN(Piece terminal, read_terminal(words));
    return in_terminal || gap_.empty() ? std::move(terminal) : Piece{terminal.as(kSequence) + gap_};
  }

  Result<Piece> read_terminal(Words& words) {
    const std::string_view word = words.take();
    if (is_name(word)) return expand(word, true);
    if (word.size() < 2 || !is_in("\"/", word[0])) return misplaced(word);
    if (word[0] == '/') return from_regex(word);
    return words.take("..") ? from_range(word, words.take()) : from_string(word);
  }

  static Error too_large() { return bad_usage("is over {} bytes as a regular expression", kMostRegexBytes); }

  std::map<std::string_view, std::string_view> definitions_;
  std::string ignored_;                 // the choice of all that `%ignore` names
  std::string gap_;                     // what may follow each terminal of a rule
  std::vector<std::string_view> path_;  // the rules that are being expanded
  size_t depth_ = 0, bytes_read_ = 0;
};

}  // namespace

Result<std::string> lark_as_regex(std::string_view grammar) { return Translator().translate(grammar); }

}  // namespace plimsoll::server

#include "server/api/lark.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <regex>

namespace plimsoll::server {
namespace {

using testing::HasSubstr;

struct Language {
  const char* grammar;
  std::vector<const char*> members, others;
};

TEST(Lark, BecomesARegexForTheSameTexts) {
  const Language languages[] = {
      {"start: \"a.\" b+ [\"?\"] -> shown\n  // a remark\n  | \"(\"\n?b.2: \"x\" | \"yz\" # another",
       {"a.x", "a.yzx?", "("},
       {"a.", "abx", "a.yzz", "a.x(", "a.x??"}},
      {R"(start: "ab"~2 "c"~1..2 "d"{,1} "e"{2,})", {"ababcee", "ababccdeee"}, {"abbcee", "ababcccee", "ababce"}},
      {R"(start: "go\n"i "\"\\" "\x4a"i "0".."9")", {"Go\n\"\\J7"}, {"go\\n\"\\J7", "go\n\"\\Jx"}},
      {R"(start: /a|b/ /[.\/]./ /./s)", {"a.\r\n", "b/xy"}, {"a", "axxy", "a.\ny"}},
      {"%import common (INT, WS)\n%import common.WORD -> W\n%ignore WS\n%ignore \";\"\nstart: W PAIR\nPAIR: INT \",\" "
       "INT",
       {"at 1,2", "at;\n1,2;"},
       {"at 1, 2", "a t 1,2"}},
      {"start: (| \"a\") nothing* \"b\"\r\nnothing:\r\n", {"b", "ab"}, {"", "aab"}},
  };
  for (const auto& [grammar, members, others] : languages) {
    const Result<std::string> pattern = lark_as_regex(grammar);
    ASSERT_TRUE(pattern.ok()) << grammar << ": " << pattern.error().message;
    const std::regex regex(*pattern);
    for (const char* text : members) EXPECT_TRUE(std::regex_match(text, regex)) << *pattern << " on " << text;
    for (const char* text : others) EXPECT_FALSE(std::regex_match(text, regex)) << *pattern << " on " << text;
  }
}

// Each rule uses the next one twice.
std::string doubling(int rules, std::string_view last) {
  std::string grammar = "start: r0\n";
  for (int i = 0; i < rules; ++i) grammar += fmt::format("r{0}: r{1} r{1}\n", i, i + 1);
  return grammar + fmt::format("r{}: {}", rules, last);
}

TEST(Lark, SaysWhatItCannotTranslate) {
  const std::pair<std::string, const char*> cases[] = {
      {"begin: \"a\"", "no rule start"},
      {"start: a\na: \"(\" start? \")\"", "start, that leads back"},
      {"start: \"a\"\nstart: \"b\"", "defines start twice"},
      {"start: (\"a\"", "ends too soon"},
      {"start: \"a", "'\"'"},
      {"start: /a)|(b/", "do not pair"},
      {"start: /a/i", "flags i"},
      {"start: %json {}", "'%'"},
      {"%import python.NAME", "'python'"},
      {"start: " + std::string(5000, '('), "32 deep"},
      {doubling(25, "\"a\""), "over 4000 bytes"},
      {doubling(25, ""), "over 4000 bytes"},
  };
  for (const auto& [grammar, words] : cases) {
    const Result<std::string> pattern = lark_as_regex(grammar);
    ASSERT_FALSE(pattern.ok()) << grammar;
    EXPECT_THAT(pattern.error().message, HasSubstr(words));
  }
}

}  // namespace
}  // namespace plimsoll::server

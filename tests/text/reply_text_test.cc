#include "text/reply_text.h"

#include <gtest/gtest.h>

#include <random>

#include "base/utf8.h"

namespace plimsoll {
namespace {

using Strings = std::vector<std::string>;

// What each piece releases, then what finish() does.
Strings releases(const Strings& pieces, const Strings& stop_strings = {}) {
  ReplyText reply(stop_strings);
  Strings out;
  for (const std::string& piece : pieces) out.push_back(reply.add(piece));
  out.push_back(reply.finish());
  return out;
}

std::string joined(const Strings& parts) {
  std::string text;
  for (const std::string& part : parts) text += part;
  return text;
}

TEST(ReplyText, JoinsACharacterThatComesAByteAtATime) {
  EXPECT_EQ(releases({"\xF0", "\x9F", "\xA6", "\x89"}), (Strings{"", "", "", "\U0001F989", ""}));
}

TEST(ReplyText, EndsACharacterThatWasCutShortWithOneReplacement) {
  EXPECT_EQ(releases({"owl \xF0", "\x9F"}), (Strings{"owl ", "", "\uFFFD"}));
}

TEST(ReplyText, ReplacesBrokenBytesAsUnicodeRecommends) {
  EXPECT_EQ(releases({"\xF0\x9F\xA6x"})[0], "\uFFFDx");
  EXPECT_EQ(releases({"\xE2\x82\xE2\x82\xAC"})[0], "\uFFFD\u20AC");
  EXPECT_EQ(releases({"\x80\xFF\xC0"})[0], "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(releases({"\xED\xA0\x80"})[0], "\uFFFD\uFFFD\uFFFD");  // a surrogate
  EXPECT_EQ(releases({"\xE0\x9F"})[0], "\uFFFD\uFFFD");            // too long a form
  EXPECT_EQ(releases({"\xF4\x90"})[0], "\uFFFD\uFFFD");            // past U+10FFFF
}

TEST(ReplyText, CutsAStopStringThatSpansPieces) {
  ReplyText reply({"END!"});
  EXPECT_EQ(reply.add("ok E"), "ok ");
  EXPECT_EQ(reply.add("ND"), "");
  EXPECT_FALSE(reply.stopped());
  EXPECT_EQ(reply.add("!x"), "");
  EXPECT_TRUE(reply.stopped());
  EXPECT_EQ(reply.add("more"), "");
  EXPECT_EQ(reply.finish(), "");
}

TEST(ReplyText, ReleasesWhatNeverBecameAStopString) {
  EXPECT_EQ(releases({"ok E", "ND"}, {"END!"}), (Strings{"ok ", "", "END"}));
  EXPECT_EQ(releases({"EN", "EN", "d"}, {"END!"}), (Strings{"", "EN", "ENd", ""}));
}

TEST(ReplyText, TheStopStringThatEndsFirstWins) {
  EXPECT_EQ(joined(releases({"xabcd"}, {"abcd", "bc"})), "xa");
  EXPECT_EQ(joined(releases({"xabcd"}, {"bc", "abc"})), "x");
}

TEST(ReplyText, IgnoresStopStringsThatAreNoText) { EXPECT_EQ(joined(releases({"é"}, {"", "\xA9"})), "é"); }

TEST(ReplyText, StreamedEqualsWhole) {
  std::mt19937 random(1);
  const Strings letters = {"a", "b", "é", "\uFFFD", "\U0001F989", "\xF0\x9F", "\x89", "\xC3"};
  const auto draw = [&](size_t most, size_t kinds) {
    std::string text;
    for (size_t count = 1 + random() % most; count > 0; --count) text += letters[random() % kinds];
    return text;
  };
  for (int round = 0; round < 5000; ++round) {
    const std::string bytes = draw(16, letters.size());
    const Strings stop_strings = {draw(3, 5), draw(4, 2)};
    Strings pieces;
    for (size_t at = 0; at < bytes.size(); at += pieces.back().size()) pieces.push_back(bytes.substr(at, random() % 5));

    const Strings streamed = releases(pieces, stop_strings);
    for (const std::string& part : streamed) ASSERT_TRUE(is_utf8(part));
    const std::string text = joined(streamed);
    ASSERT_EQ(text, joined(releases({bytes}, stop_strings)));

    const std::string unstopped = joined(releases({bytes}));
    for (const std::string& stop : stop_strings) ASSERT_EQ(text.find(stop), std::string::npos);
    ASSERT_TRUE(text == unstopped || unstopped.starts_with(text + stop_strings[0]) ||
                unstopped.starts_with(text + stop_strings[1]));
  }
}

}  // namespace
}  // namespace plimsoll

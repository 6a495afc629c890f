#include "base/utf8.h"

#include <gmock/gmock.h>

namespace plimsoll {
namespace {

constexpr std::string_view kEachSize = "aé€🦉";

TEST(Utf8, StepsThroughCharactersOfEachSize) {
  EXPECT_EQ(count_characters(kEachSize), 4U);
  size_t offset = 0, index = 0;
  for (const char32_t code : std::u32string_view(U"aé€🦉")) {
    EXPECT_EQ(offset_of_character(kEachSize, index++), offset);
    EXPECT_EQ(code_at(kEachSize, offset), code);
    const size_t next = next_character(kEachSize, offset);
    EXPECT_EQ(encode_character(code), kEachSize.substr(offset, next - offset));
    EXPECT_EQ(previous_character(kEachSize, next), offset);
    offset = next;
  }
}

TEST(Utf8, CutsBetweenCharacters) {
  for (size_t most = 0; most <= kEachSize.size() + 1; ++most) {
    EXPECT_EQ(whole_characters(kEachSize, most).size(), valid_utf8_size(kEachSize.substr(0, most)));
  }
  const std::string stray(10, '\x80');
  EXPECT_EQ(whole_characters(stray, 1), "");
  EXPECT_EQ(whole_characters(stray, 8).size(), 5U);
}

TEST(Utf8, RefusesWhatUnicodeDoes) {
  for (const char* bad : {"\x80", "\xC0\xAF", "\xE2\x82", "\xED\xA0\x80", "\xF4\x90\x80\x80", "a\x80"}) {
    EXPECT_FALSE(is_utf8(bad));
    EXPECT_EQ(count_characters(bad), 1U);
    EXPECT_EQ(code_at(bad, 0), U'\uFFFD');
  }
}

}  // namespace
}  // namespace plimsoll

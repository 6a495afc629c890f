#include "base/json_writer.h"

#include <gmock/gmock.h>

#include <limits>
#include <vector>

namespace plimsoll {
namespace {

void write_sample(JsonWriter& json) {
  json.object().field("a", std::optional<int>()).list_of("b", std::vector{1.0, 0.25}).list("c");
  json.object().end().list().end().value(std::numeric_limits<double>::infinity()).value(KiB(1)).end();
  json.key("d").string().append("x\n").append("\xFF\"").end().field("e", true).end_line();
}

TEST(JsonWriter, StylesDifferOnlyInSpaces) {
  EXPECT_EQ(json_text(&write_sample), R"({"a":null,"b":[1.0,0.25],"c":[{},[],null,1024],"d":"x\n�\"","e":true})"
                                      "\n");
  std::string text;
  const auto append = [&](std::string_view bytes) { return !text.append(bytes).empty(); };
  JsonWriter json(append, JsonWriter::Style::kSpaced);
  write_sample(json);
  EXPECT_EQ(text, R"({"a": null, "b": [1.0, 0.25], "c": [{}, [], null, 1024], "d": "x\n�\"", "e": true})"
                  "\n");
}

TEST(JsonWriter, LongTextGoesOutInPiecesWithItsCharactersWhole) {
  for (size_t shift = 0; shift < 4; ++shift) {
    std::string text(shift, 'x'), written;
    for (int i = 0; i < 5000; ++i) text += "🦉";
    const auto append = [&](std::string_view bytes) {
      EXPECT_LE(bytes.size(), 4096U);
      written += bytes;
      return true;
    };
    EXPECT_TRUE(JsonWriter(append).value(text).flush());
    EXPECT_EQ(written, '"' + text + '"');
  }
}

TEST(JsonWriter, ASinkThatHasRefusedIsNotAskedAgain) {
  int calls = 0;
  const auto refuse = [&](std::string_view) { return ++calls > 1; };
  EXPECT_FALSE(JsonWriter(refuse).value(std::string(20'000, 'x')).flush());
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace plimsoll

#include "server/markdown.h"

#include <gmock/gmock.h>

#include <random>
#include <regex>

#include "support/test_engine.h"

namespace plimsoll::server {
namespace {

using testing::HasSubstr;

TEST(Markdown, FormatsCodeListsAndTables) {
  const std::string html = must(markdown_to_html("**a** `b`\n\n- c\n\n```cpp\nx < y\n```\n\n| d |\n|---|\n| e |\n"));
  for (const char* part : {"<strong>a</strong>", "<li>c</li>", R"(<code class="language-cpp">x &lt; y)", "<td>e</td>"})
    EXPECT_THAT(html, HasSubstr(part));
}

TEST(Markdown, KeepsRawHtmlAsTextAndLoadsNothing) {
  EXPECT_EQ(must(markdown_to_html("a <b>c</b>")), "<p>a &lt;b&gt;c&lt;/b&gt;</p>\n");
  EXPECT_EQ(must(markdown_to_html("<script>x</script>")), "<pre><code>&lt;script&gt;x&lt;/script&gt;\n</code></pre>\n");
  EXPECT_EQ(must(markdown_to_html("![a](https://b.example/c.png)")),
            "<p><a href=\"https://b.example/c.png\">a</a></p>\n");
  EXPECT_EQ(must(markdown_to_html("[a](javascript:b) ![c](/d)")), "<p>a c</p>\n");
  EXPECT_THAT(must(markdown_to_html("| [a](b) <i> |\n|---|\n")), HasSubstr("<th>a &lt;i&gt;</th>"));
}

TEST(Markdown, WritesOnlyHarmlessTagsWhateverThePieces) {
  const std::vector<std::string> pieces{
      "![",          "[",           "](",     ")", "]: ", "\n", "\n\n", "|", "|-|", "<img src=x>",
      "<",           ">",           "\"",     "*", "```", "- ", "[x] ", "a", " ",   "data:image/png;",
      "https://a.b", "javascript:", "www.c.d"};
  const std::regex harmless(
      R"re(<(/?(p|em|strong|ul|li|pre|code|blockquote|table|thead|tbody|tr|td|th|a|h\d)|[bh]r /|code class="[^"<>]*"|)re"
      R"re(a href="(https?://|mailto:)[^"<>]*"|input type="checkbox"( checked="")? disabled="" /)>)re");
  std::mt19937 random(1);
  for (int i = 0; i < 1000; ++i) {
    std::string text;
    for (int count = 0; count < 14; ++count) text += pieces[random() % pieces.size()];
    const std::string html = must(markdown_to_html(text));
    ASSERT_EQ(std::regex_replace(html, harmless, "").find('<'), std::string::npos) << text << "\n" << html;
  }
}

TEST(Markdown, RefusesATextThatWouldGrowHugeAndGoesOn) {
  std::string text;  // a table whose short rows are filled up
  for (const char* piece : {"|a", "|-", "|x\n"}) {
    for (int i = 0; i < 500; ++i) text += piece;
    text += "|\n";
  }
  EXPECT_THAT(markdown_to_html(text).error().message, HasSubstr("too much markup"));
  EXPECT_EQ(must(markdown_to_html("*a*")), "<p><em>a</em></p>\n");
}

}  // namespace
}  // namespace plimsoll::server

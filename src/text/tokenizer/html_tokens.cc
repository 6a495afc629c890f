#include "text/tokenizer/html_tokens.h"

#include <algorithm>
#include <array>

namespace plimsoll::tokenizing {
namespace {

constexpr auto kElements = std::to_array<std::string_view>(
    {"a",   "b",   "bbox",  "blockquote", "body", "caption", "code",   "div",   "em", "footer", "h1",   "h2",
     "h3",  "h4",  "h5",    "h6",         "html", "i",       "iframe", "img",   "li", "s",      "span", "strong",
     "sub", "sup", "table", "tbody",      "td",   "tfoot",   "th",     "thead", "tr", "u",      "ul"});

}  // namespace

void mark_html(Description& description) {
  // Elsewhere a lone <s> or <code> may well be part of the chat's format.
  if (std::ranges::count(description.added, "</blockquote>", &AddedToken::text) == 0) return;
  for (AddedToken& token : description.added) {
    if (!looks_like_tag(token.text) || !token.text.starts_with('<')) continue;
    std::string_view name = std::string_view(token.text).substr(token.text.starts_with("</") ? 2 : 1);
    name.remove_suffix(1);
    token.is_html = std::ranges::count(kElements, name) > 0;
  }
}

}  // namespace plimsoll::tokenizing

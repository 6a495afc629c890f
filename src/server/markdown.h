// A reply's Markdown as HTML that is safe to put in the page.
#pragma once

#include <string>
#include <string_view>

#include "server/small_answer.h"

namespace plimsoll::server {

// Raw HTML stays text, an image becomes a link, and only links to the web or to mail are kept. For one thread at a
// time.
Result<std::string> markdown_to_html(std::string_view text);

// POST /markdown
Result<SmallAnswer> answer_markdown(std::string_view body);

}  // namespace plimsoll::server

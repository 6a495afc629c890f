// Gives a text to what formats a reply for the page, and to what reads a length of time.
#include <cmath>

#include "base/duration.h"
#include "base/errors.h"
#include "fuzz/fuzz_target.h"
#include "server/markdown.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text = plimsoll::as_text(data, size);
  CHECK(std::isfinite(plimsoll::parse_duration(text).value_or(0)));
  const plimsoll::Result<std::string> html = plimsoll::server::markdown_to_html(text);
  for (const char* harmful : {"<img", "<script", "<!--", "href=\"j", "href=\"d"})
    CHECK(!html.ok() || html->find(harmful) == std::string::npos);
  return 0;
}

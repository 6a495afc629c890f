#include "text/chat/json_text.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/errors.h"
#include "text/chat/call_syntax.h"

namespace plimsoll {
namespace {

using Json = nlohmann::ordered_json;

struct Extent {
  size_t values = 1;
  size_t depth = 0;
};

Extent measure(std::string_view text) {
  Extent extent;
  size_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char byte = text[i];
    if (byte == '\\') ++i;
    if (byte == '"') in_string = !in_string;
    if (in_string) continue;
    if (byte == '{' || byte == '[') extent.depth = std::max(extent.depth, ++depth);
    if (byte == '{' || byte == '[' || byte == ',') ++extent.values;
    if ((byte == '}' || byte == ']') && depth > 0) --depth;
  }
  return extent;
}

}  // namespace

size_t count_json_values(std::string_view text) { return measure(text).values; }

Result<Json> parse_json_text(std::string_view text, std::string_view what) {
  const Extent extent = measure(text);
  if (extent.depth > kMostJsonDepth) return bad_usage("{} nests more than {} deep; flatten it", what, kMostJsonDepth);
  if (extent.values > kMostJsonValues) {
    return bad_usage("{} has more than {} JSON values; shorten it", what, kMostJsonValues);
  }
  Json json = Json::parse(text, nullptr, false);
  if (json.is_discarded()) return bad_usage("{} is not valid JSON", what);
  return json;
}

std::optional<JsonTypes> json_type_of_text(std::string_view text) {
  if (!Json::accept(text) || text.find('\0') != std::string_view::npos) return std::nullopt;
  switch (text[text.find_first_not_of(kWhiteSpace)]) {
    case '{':
      return kObjectType;
    case '[':
      return kArrayType;
    case '"':
      return kStringType;
    case 'n':
      return kNullType;
    case 't':
    case 'f':
      return kBooleanType;
    case '\xEF':  // a byte-order mark, which the parser forgives
      return std::nullopt;
    default:
      return text.find_first_of(".eE") == std::string_view::npos ? kIntegerType : kFractionType;
  }
}

}  // namespace plimsoll

#include "hub/name.h"

#include <algorithm>

#include "base/errors.h"
#include "plimsoll/hub.h"

namespace plimsoll {
namespace {

constexpr std::string_view kPrefix = "hf:";

// "--" is what separates owner from name in the cache.
bool is_identifier(std::string_view text) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '_' ||
           c == '.';
  };
  return !text.empty() && text.size() <= 96 && !text.starts_with('.') && text.find("--") == std::string_view::npos &&
         std::ranges::all_of(text, is_allowed);
}

}  // namespace

bool is_hub_name(std::string_view model) { return model.starts_with(kPrefix); }

Result<HubName> HubName::parse(std::string_view text) {
  const Error malformed = bad_usage("{:?} is not a hub name; write hf:OWNER/NAME or hf:OWNER/NAME:QUANT", text);
  if (!is_hub_name(text)) return malformed;
  text.remove_prefix(kPrefix.size());

  HubName parsed;
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    parsed.quant = text.substr(colon + 1);
    if (parsed.quant.empty()) return malformed;
    text = text.substr(0, colon);
  }
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return malformed;
  parsed.owner = text.substr(0, slash);
  parsed.name = text.substr(slash + 1);
  if (!is_identifier(parsed.owner) || !is_identifier(parsed.name)) return malformed;
  return parsed;
}

}  // namespace plimsoll

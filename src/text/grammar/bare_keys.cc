#include "text/grammar/bare_keys.h"

#include <nlohmann/json.hpp>

#include "text/chat/json_stream.h"

namespace plimsoll {
namespace {

bool is_space(char byte) { return static_cast<uint8_t>(byte) <= ' '; }

// A byte past ASCII is only part of a character.
std::string escaped(char byte) {
  return static_cast<uint8_t>(byte) < 0x80 ? json_escaped({&byte, 1}) : std::string(1, byte);
}

bool append_quoted(std::string_view text, std::string& out) {
  out.append(kQuoteToken).append(text).append(kQuoteToken);
  return text.find(kQuoteToken) == std::string_view::npos;
}

bool append_value(const nlohmann::ordered_json& value, std::string& out) {
  if (value.is_string()) return append_quoted(value.get_ref<const std::string&>(), out);
  if (!value.is_structured()) {
    out += value.dump();
    return true;
  }
  out += value.is_object() ? '{' : '[';
  for (auto member = value.begin(); member != value.end(); ++member) {
    if (member != value.begin()) out += ',';
    if (value.is_object()) {
      if (can_be_bare(member.key())) {
        out += member.key();
      } else if (!append_quoted(member.key(), out)) {
        return false;
      }
      out += ':';
    }
    if (!append_value(*member, out)) return false;
  }
  out += value.is_object() ? '}' : ']';
  return true;
}

}  // namespace

bool can_be_bare(std::string_view key) {
  return !key.empty() && !is_space(key[0]) && key.find_first_of("\"<}") != 0 && key.find(':') == std::string_view::npos;
}

std::optional<std::string> with_bare_keys(const nlohmann::ordered_json& value) {
  std::string text;
  return append_value(value, text) ? std::optional(std::move(text)) : std::nullopt;
}

std::string BareKeysReader::add(char byte) {
  switch (place_) {
    case Place::kBeforeKey:
      if (!can_be_bare({&byte, 1})) return add_structure(byte);
      place_ = Place::kKey;
      return '"' + escaped(byte);
    case Place::kKey:
      return byte == ':' ? '"' + add_structure(byte) : escaped(byte);
    case Place::kOpeningQuote:
      if (++quote_bytes_ < kQuoteToken.size()) return {};
      quote_bytes_ = 0;
      place_ = Place::kString;
      return {};
    case Place::kString:
      return add_to_string(byte);
    case Place::kJsonString:
      if (byte == '"' || byte == '\\') place_ = byte == '"' ? Place::kValue : Place::kJsonEscape;
      return {byte};
    case Place::kJsonEscape:
      place_ = Place::kJsonString;
      return {byte};
    case Place::kValue:
      break;
  }
  return add_structure(byte);
}

std::string BareKeysReader::add_structure(char byte) {
  if (is_space(byte)) return {};
  if (byte == kQuoteToken[0]) {
    quote_bytes_ = 1;
    place_ = Place::kOpeningQuote;
    return "\"";
  }
  if (byte == '{' || byte == '[') is_object_[++depth_] = byte == '{';
  if (byte == '}' || byte == ']') --depth_;
  place_ = byte == '"' ? Place::kJsonString : Place::kValue;
  if ((byte == '{' || byte == ',') && is_object_[depth_]) place_ = Place::kBeforeKey;
  return byte == ',' || byte == ':' ? std::string{byte, ' '} : std::string{byte};
}

// The token's first byte occurs in it only once, so a false start holds no other start.
std::string BareKeysReader::add_to_string(char byte) {
  std::string out;
  if (byte != kQuoteToken[quote_bytes_]) {
    for (const char held : kQuoteToken.substr(0, quote_bytes_)) out += escaped(held);
    quote_bytes_ = 0;
    if (byte != kQuoteToken[0]) return out + escaped(byte);
  }
  if (++quote_bytes_ < kQuoteToken.size()) return out;
  quote_bytes_ = 0;
  place_ = Place::kValue;
  return "\"";
}

}  // namespace plimsoll

#include "text/chat/json_stream.h"

#include <cctype>

namespace plimsoll {
namespace {

bool is_scalar_byte(char byte) {
  return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '-' || byte == '+' || byte == '.';
}

}  // namespace

size_t JsonStream::add(std::string_view text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const char byte = text[i];
    in_scalar_ = in_scalar_ && is_scalar_byte(byte);
    if (done()) return i;
    started_ = true;
    if (in_string_) {
      in_string_ = in_escape_ || byte != '"';
      in_escape_ = !in_escape_ && byte == '\\';
      continue;
    }
    if (byte == '{' || byte == '[') ++depth_;
    if ((byte == '}' || byte == ']') && depth_ > 0) --depth_;
    in_string_ = byte == '"';
    in_scalar_ = is_scalar_byte(byte);
  }
  return text.size();
}

std::string json_escaped(std::string_view text) {
  constexpr std::string_view kShortened = "\"\\\n\r\t";
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string out;
  for (const char byte : text) {
    if (const size_t i = kShortened.find(byte); i != std::string_view::npos) {
      out += {'\\', "\"\\nrt"[i]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      out += {'\\', 'u', '0', '0', kHex[byte / 16], kHex[byte % 16]};
    } else {
      out += byte;
    }
  }
  return out;
}

}  // namespace plimsoll

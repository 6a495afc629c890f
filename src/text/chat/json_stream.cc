#include "text/chat/json_stream.h"

#include <cctype>

namespace plimsoll {
namespace {

bool is_scalar_byte(char byte) {
  return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '-' || byte == '+' || byte == '.';
}

// A high surrogate needs the escape that follows it.
bool is_whole_escape(std::string_view escape) {
  if (escape.size() == 2) return escape[1] != 'u';
  if (escape.size() != 6) return escape.size() == 12;
  return (escape[2] != 'd' && escape[2] != 'D') || escape[3] < '8';
}

}  // namespace

size_t JsonStream::add(std::string_view text, std::string& out) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (in_scalar_ && !is_scalar_byte(text[i])) {
      in_scalar_ = false;
      release(out);
    }
    if (done()) return i;
    held_ += text[i];
    in_string_ ? add_in_string(text[i], out) : add_outside(text[i], out);
  }
  return text.size();
}

void JsonStream::add_in_string(char byte, std::string& out) {
  if (escape_size_ > 0 || byte == '\\') {
    ++escape_size_;
    if (!is_whole_escape(std::string_view(held_).substr(held_.size() - escape_size_))) return;
    escape_size_ = 0;
  } else if (byte == '"') {
    in_string_ = false;
  }
  if (!at_key_) release(out);
}

void JsonStream::add_outside(char byte, std::string& out) {
  if (byte == '{' || byte == '[') {
    closers_ += byte == '{' ? '}' : ']';
    at_key_ = byte == '{';
    release(out);
  } else if (closers_.ends_with(byte)) {
    closers_.pop_back();
    at_key_ = false;
    release(out);
  } else if (byte == ',' || byte == ':') {
    at_key_ = byte == ',' && closers_.ends_with('}');
  } else if (byte == '"') {
    in_string_ = true;
    if (!at_key_) release(out);
  } else {
    in_scalar_ = is_scalar_byte(byte);
  }
}

void JsonStream::release(std::string& out) {
  out += held_;
  held_.clear();
  started_ = true;
}

std::string JsonStream::closing() const {
  return std::string(in_string_ && !at_key_ ? "\"" : "").append(closers_.rbegin(), closers_.rend());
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

#include "server/json_writer.h"

#include <nlohmann/json.hpp>

#include <utility>

namespace plimsoll::server {
namespace {

constexpr size_t kBufferBytes = 4096, kSliceBytes = 1024;

std::string encode(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string json_text(FunctionRef<void(JsonWriter&)> write) {
  std::string text;
  const auto append = [&](std::string_view bytes) {
    text += bytes;
    return true;
  };
  JsonWriter json(append);
  write(json);
  json.flush();
  return text;
}

std::string_view whole_characters(std::string_view text, size_t most) {
  size_t size = most;
  while (size < text.size() && most - size < 3 && (text[size] & 0xC0) == 0x80) --size;
  return text.substr(0, size);
}

JsonWriter& JsonWriter::open(char opening, char closing) {
  raw({&opening, 1});
  closings_ += closing;
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::end() {
  put({&closings_.back(), 1});
  closings_.pop_back();
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name).put(":");
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::joined(std::initializer_list<std::string_view> texts) {
  raw("\"");
  for (std::string_view text : texts) {
    while (!text.empty()) {
      const std::string_view slice = whole_characters(text, kSliceBytes);
      const std::string quoted = encode(slice);
      put(std::string_view(quoted).substr(1, quoted.size() - 2));
      text.remove_prefix(slice.size());
    }
  }
  put("\"");
  return *this;
}

JsonWriter& JsonWriter::value(double number) { return raw(encode(number)); }

JsonWriter& JsonWriter::raw(std::string_view json) {
  if (std::exchange(needs_comma_, true)) put(",");
  put(json);
  return *this;
}

JsonWriter& JsonWriter::event(std::string_view name) {
  if (!name.empty()) put("event: " + std::string(name) + "\n");
  put("data: ");
  needs_comma_ = false;
  return *this;
}

void JsonWriter::end_event() {
  while (!closings_.empty()) end();
  put("\n\n");
}

void JsonWriter::put(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view fitting = bytes.substr(0, kBufferBytes - buffer_.size());
    buffer_ += fitting;
    bytes.remove_prefix(fitting.size());
    if (buffer_.size() == kBufferBytes) flush();
  }
}

bool JsonWriter::flush() {
  connected_ = connected_ && sink_(buffer_);
  buffer_.clear();
  return connected_;
}

}  // namespace plimsoll::server

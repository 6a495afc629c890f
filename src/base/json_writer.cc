#include "base/json_writer.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/utf8.h"

namespace plimsoll {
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
  value(name).put(style_ == Style::kSpaced ? ": " : ":");
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::append(std::string_view text) {
  while (!text.empty()) {
    const std::string_view slice = whole_characters(text, kSliceBytes);
    const std::string quoted = encode(slice);
    put(std::string_view(quoted).substr(1, quoted.size() - 2));
    text.remove_prefix(slice.size());
  }
  return *this;
}

JsonWriter& JsonWriter::joined(std::initializer_list<std::string_view> texts) {
  string();
  for (const std::string_view text : texts) append(text);
  return end();
}

JsonWriter& JsonWriter::value(double number) { return raw(encode(number)); }

JsonWriter& JsonWriter::raw(std::string_view json) {
  if (std::exchange(needs_comma_, true)) put(style_ == Style::kSpaced ? ", " : ",");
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

void JsonWriter::end_line() {
  while (!closings_.empty()) end();
  put("\n");
  needs_comma_ = false;
  flush();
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
  sink_open_ = sink_open_ && sink_(buffer_);
  buffer_.clear();
  return sink_open_;
}

}  // namespace plimsoll

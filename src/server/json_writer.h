#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>

#include "server/http.h"

namespace plimsoll::server {

// Writes JSON and server-sent events through a small buffer, so that no response is ever held whole.
class JsonWriter {
 public:
  explicit JsonWriter(ByteSink sink) : sink_(sink) {}

  JsonWriter& object() { return open('{', '}'); }
  JsonWriter& list() { return open('[', ']'); }
  JsonWriter& object(std::string_view name) { return key(name).object(); }
  JsonWriter& list(std::string_view name) { return key(name).list(); }
  JsonWriter& end();
  JsonWriter& key(std::string_view name);

  JsonWriter& value(std::string_view text) { return joined({text}); }
  JsonWriter& joined(std::initializer_list<std::string_view> texts);  // as one string
  JsonWriter& value(const char* text) { return value(std::string_view(text)); }
  JsonWriter& value(std::nullptr_t) { return raw("null"); }
  JsonWriter& value(bool flag) { return raw(flag ? "true" : "false"); }
  JsonWriter& value(double number);
  JsonWriter& value(Bytes bytes) { return value(bytes.count()); }
  JsonWriter& value(std::integral auto number) { return raw(std::to_string(number)); }
  template <class Value>
  JsonWriter& value(const std::optional<Value>& maybe) {
    return maybe ? value(*maybe) : value(nullptr);
  }
  JsonWriter& field(std::string_view name, const auto& content) { return key(name).value(content); }
  // Text that is JSON already.
  JsonWriter& raw(std::string_view json);

  // Starts an event. Its data is one value, and end_event() closes whatever of that is still open.
  JsonWriter& event(std::string_view name = "");
  void end_event();

  // False once the client has stopped taking bytes.
  bool flush();

 private:
  JsonWriter& open(char opening, char closing);
  void put(std::string_view bytes);

  ByteSink sink_;
  std::string buffer_;
  std::string closings_;
  bool needs_comma_ = false;
  bool connected_ = true;
};

std::string json_text(FunctionRef<void(JsonWriter&)> write);

// The start of `text`, of at most `most` bytes, that does not end within a character.
std::string_view whole_characters(std::string_view text, size_t most);

}  // namespace plimsoll::server

#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "plimsoll/bytes.h"

namespace plimsoll {

// Returns false once it takes no more.
using ByteSink = FunctionRef<bool(std::string_view bytes)>;

// Writes JSON and server-sent events through a small buffer, so that no document is ever held whole. Bytes that are not
// UTF-8 become U+FFFD, and numbers that are not finite null.
class JsonWriter {
 public:
  enum class Style : uint8_t { kCompact, kSpaced };  // a space after each comma and colon

  explicit JsonWriter(ByteSink sink, Style style = Style::kCompact) : sink_(sink), style_(style) {}

  JsonWriter& object() { return open('{', '}'); }
  JsonWriter& list() { return open('[', ']'); }
  JsonWriter& object(std::string_view name) { return key(name).object(); }
  JsonWriter& list(std::string_view name) { return key(name).list(); }
  JsonWriter& string() { return open('"', '"'); }  // whose text comes by append()
  JsonWriter& append(std::string_view text);
  JsonWriter& end();  // of the innermost object, list or string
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
  JsonWriter& list_of(std::string_view name, const auto& values) {
    list(name);
    for (const auto& each : values) value(each);
    return end();
  }
  // Text that is JSON already.
  JsonWriter& raw(std::string_view json);

  // Starts an event. Its data is one value, and end_event() closes whatever of that is still open.
  JsonWriter& event(std::string_view name = "");
  void end_event();

  // Closes whatever is still open, ends the line and flushes.
  void end_line();

  // False once the sink has stopped taking bytes.
  bool flush();

 private:
  JsonWriter& open(char opening, char closing);
  void put(std::string_view bytes);

  ByteSink sink_;
  Style style_;
  std::string buffer_;
  std::string closings_;
  bool needs_comma_ = false;
  bool sink_open_ = true;
};

std::string json_text(FunctionRef<void(JsonWriter&)> write);

}  // namespace plimsoll

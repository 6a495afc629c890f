#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "plimsoll/bytes.h"
#include "plimsoll/request.h"

namespace plimsoll::cli {

// Builds one JSON object as text. A document tree would take several times the heap for a long reply.
class JsonObject {
 public:
  JsonObject& text(std::string_view key, std::string_view value);
  JsonObject& flag(std::string_view key, bool value) { return add(key, value ? "true" : "false"); }
  JsonObject& null(std::string_view key) { return add(key, "null"); }
  JsonObject& count(std::string_view key, uint64_t value) { return add(key, std::to_string(value)); }
  JsonObject& bytes(std::string_view key, Bytes value) { return count(key, value.count()); }
  JsonObject& number(std::string_view key, double value);
  JsonObject& object(std::string_view key, const JsonObject& value) { return add(key, value.dump()); }
  JsonObject& list(std::string_view key, std::span<const Token> values);
  JsonObject& list(std::string_view key, std::span<const uint32_t> values);
  JsonObject& list(std::string_view key, std::span<const double> values);
  JsonObject& list(std::string_view key, std::span<const std::string> values);
  JsonObject& list(std::string_view key, std::span<const JsonObject> values);

  std::string dump() const { return "{" + members_ + "}"; }
  void print() const;
  // As the last members of an object that is already begun.
  void print_as_rest() const;
  // With one more member, whose value is too large to hold.
  void print_with(std::string_view key, FunctionRef<void()> print_value) const;

 private:
  JsonObject& add(std::string_view key, std::string_view json);

  std::string members_;
};

// These print what may be too large to hold as JSON.
template <class Value>
void print_list(std::span<const Value> values);
// Part of a string, without its quotes.
void print_escaped(std::string_view text);

// As finish_reason spells it.
std::string_view name_of(Finish finish);

}  // namespace plimsoll::cli

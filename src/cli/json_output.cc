#include "cli/json_output.h"

#include <fmt/base.h>

#include <nlohmann/json.hpp>

#include <cstdio>

namespace plimsoll::cli {
namespace {

template <class Value>
std::string encode(const Value& value) {
  return nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string encode(const JsonObject& object) { return object.dump(); }

template <class Value>
std::string encode_list(std::span<const Value> values) {
  std::string json = "[";
  for (const Value& value : values) json.append(json.size() > 1 ? ", " : "").append(encode(value));
  return json + "]";
}

}  // namespace

JsonObject& JsonObject::add(std::string_view key, std::string_view json) {
  members_.append(members_.empty() ? "" : ", ").append(encode(key)).append(": ").append(json);
  return *this;
}

JsonObject& JsonObject::text(std::string_view key, std::string_view value) { return add(key, encode(value)); }
JsonObject& JsonObject::number(std::string_view key, double value) { return add(key, encode(value)); }
JsonObject& JsonObject::list(std::string_view key, std::span<const Token> values) {
  return add(key, encode_list(values));
}
JsonObject& JsonObject::list(std::string_view key, std::span<const uint32_t> values) {
  return add(key, encode_list(values));
}
JsonObject& JsonObject::list(std::string_view key, std::span<const double> values) {
  return add(key, encode_list(values));
}
JsonObject& JsonObject::list(std::string_view key, std::span<const std::string> values) {
  return add(key, encode_list(values));
}
JsonObject& JsonObject::list(std::string_view key, std::span<const JsonObject> values) {
  return add(key, encode_list(values));
}

void JsonObject::print() const { fmt::print("{{{}}}\n", members_); }

void JsonObject::print_as_rest() const { std::printf(", %s}\n", members_.c_str()); }

void JsonObject::print_with(std::string_view key, FunctionRef<void()> print_value) const {
  fmt::print("{{{}, {}: ", members_, encode(key));
  print_value();
  fmt::print("}}\n");
}

template <class Value>
void print_list(std::span<const Value> values) {
  std::fputc('[', stdout);
  for (const Value& value : values) std::printf("%s%s", &value == values.data() ? "" : ", ", encode(value).c_str());
  std::fputc(']', stdout);
}
template void print_list(std::span<const Token> values);
template void print_list(std::span<const double> values);

void print_escaped(std::string_view text) {
  const std::string quoted = encode(text);
  std::fwrite(quoted.data() + 1, 1, quoted.size() - 2, stdout);
}

std::string_view name_of(Finish finish) {
  switch (finish) {
    case Finish::kLength:
      return "length";
    case Finish::kCancelled:
      return "cancelled";
    default:
      return "stop";
  }
}

}  // namespace plimsoll::cli

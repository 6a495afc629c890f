// The values of flags. What cannot be read is thrown as CLI11's error.
#pragma once

#include <CLI/CLI.hpp>

#include <charconv>

#include "plimsoll/kv_type.h"

namespace plimsoll::cli {

// Decimal only: CLI11's own reading takes 010 for eight.
template <class Number, class Target>
CLI::Option* add_number(CLI::App* command, const char* flag, Target& target, const char* help) {
  const auto read = [flag, &target](const std::string& text) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) {
      const char* wanted = std::is_integral_v<Number> ? "a whole number in range, such as 4" : "a number such as 0.7";
      throw CLI::ValidationError(flag, "'" + text + "' is not " + wanted);
    }
    target = number;
  };
  return command->add_option_function<std::string>(flag, read, help)->type_name(std::is_integral_v<Number> ? "N" : "X");
}

inline KvType kv_type_named(const std::string& name) {
  const std::string lower = CLI::detail::to_lower(name);
  if (lower == "f16") return KvType::kF16;
  if (lower == "f32") return KvType::kF32;
  if (lower == "q8_0") return KvType::kQ8_0;
  throw CLI::ValidationError("--kv-type", "'" + name + "' is none of f16, f32 and q8_0");
}

inline double link_bits_in(const std::string& text) {
  double number = 0;
  const char* const end = text.data() + text.size();
  const std::string_view unit(std::from_chars(text.data(), end, number).ptr, end);
  if (number > 0 && (unit == "Gb" || unit == "Mb")) return number * (unit == "Gb" ? 1e9 : 1e6);
  throw CLI::ValidationError("--link", "'" + text + "' is not a speed such as 100Mb or 2.5Gb");
}

}  // namespace plimsoll::cli

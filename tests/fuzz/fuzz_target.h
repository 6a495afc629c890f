// What libFuzzer calls, and replay.cc in its place. A target reports a fault by failing a CHECK.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);  // NOLINT(readability-identifier-naming)

namespace plimsoll {

inline std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Removes the text up to the first `separator`, or else all of it, from `input`, and gives it.
inline std::string_view take_until(std::string_view& input, std::string_view separator) {
  const std::string_view taken = input.substr(0, input.find(separator));
  input.remove_prefix(taken.size() == input.size() ? taken.size() : taken.size() + separator.size());
  return taken;
}

// Zero once the input is used up.
inline uint8_t take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<uint8_t>(input.front());
  input.remove_prefix(1);
  return byte;
}

}  // namespace plimsoll

// Making and passing on errors. Bad input is an Error; only our own bugs are CHECKs.
#pragma once

#include <fmt/base.h>

#include <string>
#include <string_view>

#include "plimsoll/bytes.h"
#include "plimsoll/result.h"

namespace plimsoll {

Error format_error(ErrorKind kind, fmt::string_view format, fmt::format_args arguments);
[[noreturn]] void check_failed(const char* condition, const char* file, int line);

template <class... Args>
Error failed(fmt::format_string<Args...> format, Args&&... arguments) {
  return format_error(ErrorKind::kFailed, format.str, fmt::make_format_args(arguments...));
}
template <class... Args>
Error bad_usage(fmt::format_string<Args...> format, Args&&... arguments) {
  return format_error(ErrorKind::kBadUsage, format.str, fmt::make_format_args(arguments...));
}
template <class... Args>
Error does_not_fit(fmt::format_string<Args...> format, Args&&... arguments) {
  return format_error(ErrorKind::kDoesNotFit, format.str, fmt::make_format_args(arguments...));
}
template <class... Args>
Error bad_model(fmt::format_string<Args...> format, Args&&... arguments) {
  return format_error(ErrorKind::kBadModel, format.str, fmt::make_format_args(arguments...));
}
inline Error cancelled() { return {ErrorKind::kCancelled, "cancelled"}; }

// The system's words for an errno value.
std::string describe_errno(int number);

}  // namespace plimsoll

template <>
struct fmt::formatter<plimsoll::Bytes> : fmt::formatter<fmt::string_view> {
  fmt::appender format(plimsoll::Bytes bytes, fmt::format_context& context) const;
};

#define PLIMSOLL_JOIN_TOKENS(a, b) a##b
#define PLIMSOLL_JOIN(a, b) PLIMSOLL_JOIN_TOKENS(a, b)

#define CHECK(condition) ((condition) ? void() : ::plimsoll::check_failed(#condition, __FILE__, __LINE__))

// Returns the error of a Status or a Result to the caller.
#define TRY(...)                                                                                \
  do {                                                                                          \
    if (const auto& try_outcome = (__VA_ARGS__); !try_outcome.ok()) return try_outcome.error(); \
  } while (false)

// TRY_ASSIGN(const auto size, read_size()): the value of a Result, or its error to the caller.
#define TRY_ASSIGN(target, ...) PLIMSOLL_TRY_ASSIGN(PLIMSOLL_JOIN(try_result_, __LINE__), target, __VA_ARGS__)
#define PLIMSOLL_TRY_ASSIGN(result, target, ...) \
  auto result = (__VA_ARGS__);                   \
  if (!(result).ok()) return (result).error();   \
  target = *std::move(result)

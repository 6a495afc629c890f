#include "base/errors.h"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace plimsoll {

Error format_error(ErrorKind kind, fmt::string_view format, fmt::format_args arguments) {
  return {kind, fmt::vformat(format, arguments)};
}

void check_failed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "plimsoll: internal error at {}:{}: {}. Please report it.\n", file, line, condition);
  std::abort();
}

std::string describe_errno(int number) { return std::generic_category().message(number); }

}  // namespace plimsoll

fmt::appender fmt::formatter<plimsoll::Bytes>::format(plimsoll::Bytes bytes, fmt::format_context& context) const {
  return fmt::formatter<fmt::string_view>::format(plimsoll::to_string(bytes), context);
}

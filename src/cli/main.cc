#include <cerrno>
#include <cstdio>
#include <exception>
#include <new>

#include "base/errors.h"
#include "base/system.h"
#include "cli/arguments.h"
#include "cli/heap.h"
#include "cli/signals.h"
#include "server/wording.h"

namespace plimsoll::cli {
namespace {

int exit_status(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kBadUsage:
      return 2;
    case ErrorKind::kDoesNotFit:
      return 3;
    case ErrorKind::kBadModel:
      return 4;
    default:
      return 1;
  }
}

Status run(int count, char** words) try {
  TRY_ASSIGN(const std::optional<Arguments> arguments, parse_arguments(count, words));
  if (arguments) TRY(arguments->command(*arguments));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return failed("cannot write the output: {}", describe_errno(errno));
  return {};
} catch (const std::bad_alloc&) {
  return out_of_heap();
} catch (const std::exception& error) {
  return failed("{}", error.what());
}

}  // namespace
}  // namespace plimsoll::cli

int main(int count, char** words) {
  plimsoll::configure_malloc();
  const plimsoll::Status status = plimsoll::cli::run(count, words);
  std::fflush(stdout);
  plimsoll::cli::end_if_asked();
  if (status.ok()) return 0;
  std::fprintf(stderr, "plimsoll: %s\n", plimsoll::server::in_flags(status.error().message).c_str());
  return plimsoll::cli::exit_status(status.error().kind);
}

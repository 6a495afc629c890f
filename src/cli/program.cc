#include "cli/program.h"

#include <cerrno>
#include <cstdio>
#include <exception>
#include <new>

#include "base/errors.h"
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

}  // namespace

Status run_guarded(FunctionRef<Status()> work) try {
  TRY(work());
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return failed("cannot write the output: {}", describe_errno(errno));
  return {};
} catch (const std::bad_alloc&) {
  return out_of_heap();
} catch (const std::exception& error) {
  return failed("{}", error.what());
}

int conclude(const Status& status) {
  std::fflush(stdout);
  end_if_asked();
  if (status.ok()) return 0;
  std::fprintf(stderr, "plimsoll: %s\n", server::in_flags(status.error().message).c_str());
  return exit_status(status.error().kind);
}

}  // namespace plimsoll::cli

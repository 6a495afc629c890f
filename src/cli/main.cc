#include "base/errors.h"
#include "base/system.h"
#include "cli/arguments.h"
#include "cli/program.h"

int main(int count, char** words) {
  using namespace plimsoll;
  configure_malloc();
  return cli::conclude(cli::run_guarded([&]() -> Status {
    TRY_ASSIGN(const std::optional<cli::Arguments> arguments, cli::parse_arguments(count, words));
    return arguments ? arguments->command(*arguments) : Status();
  }));
}

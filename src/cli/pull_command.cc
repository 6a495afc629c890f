#include <fmt/base.h>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "plimsoll/hub.h"

namespace plimsoll::cli {

Status pull_command(const Arguments& arguments) {
  if (!is_hub_name(arguments.model))
    return bad_usage("pull takes a name such as OWNER/NAME, and {} is on this machine", arguments.model);
  TRY_ASSIGN(const std::string path, download(arguments.model, true));
  if (arguments.json) {
    print_object([&](JsonWriter& json) { json.field("path", path); });
  } else {
    fmt::print("{}\n", path);
  }
  return {};
}

}  // namespace plimsoll::cli

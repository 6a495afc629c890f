// What `serve` and `batch` have in common.
#pragma once

#include <atomic>

#include "cli/arguments.h"
#include "server/host.h"

namespace plimsoll::cli {

// The options that `serve` loads its only model with.
Result<Options> server_options(const Model& model, const Arguments& arguments);

server::ModelFile model_file(const NamedModel& named);
// A model that is put in `opened` is taken in place of reading its headers again, and its loading is shown.
server::Host make_host(const Arguments& arguments, std::optional<Model>& opened);

// Set by the first SIGTERM, SIGHUP or Ctrl-C after stop_on_signals(). A second SIGTERM or Ctrl-C ends the program.
const std::atomic<bool>& stop_asked();
void stop_on_signals();

}  // namespace plimsoll::cli

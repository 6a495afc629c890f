#include "cli/hosting.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <csignal>

#include "base/errors.h"
#include "cli/heap.h"
#include "cli/loading.h"
#include "cli/terminal.h"

namespace plimsoll::cli {
namespace {

std::atomic<bool> signalled{false};

}  // namespace

Result<Options> server_options(const Model& model, const Arguments& arguments) {
  return server::serving_options(arguments.options,
                                 [&](const Options& options) { return plan_process(model, options); });
}

server::ModelFile model_file(const NamedModel& named) {
  struct stat facts = {};
  stat(named.source.c_str(), &facts);
  return {named.name, is_hub_name(named.source) ? named.source : named.name, named.source, facts.st_mtime};
}

server::Host make_host(const Arguments& arguments, std::optional<Model>& opened) {
  server::Host host{
      .seeded = arguments.sampling.seed.has_value(), .heap_in_use = heap_in_use, .limit_heap = limit_heap};
  host.open = [&](const server::ServedModel& served) -> Result<Model> {
    return opened ? *opened : plimsoll::open_headers(served.file.path, arguments.opening);
  };
  host.load = [&](const Model& model, const Plan& plan, const Engine::LoadProgress& goes_on) {
    if (!opened) return Engine::load_planned(model, plan, goes_on);
    opened.reset();
    ProgressLine line;
    return Engine::load_planned(model, plan, [&](Bytes done, Bytes total) {
      line.show(fmt::format("Loading {}", total), done.count(), total.count());
      return goes_on(done, total);
    });
  };
  host.sampling = [&](const Model& model) { return arguments.sampling.over(model.default_sampling()); };
  return host;
}

const std::atomic<bool>& stop_asked() { return signalled; }

void stop_on_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int) { signalled = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
  action.sa_flags = SA_RESTART;  // a closing terminal sends SIGHUP twice
  struct sigaction on_hangup = {};
  sigaction(SIGHUP, nullptr, &on_hangup);
  if (on_hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // as under nohup
}

}  // namespace plimsoll::cli

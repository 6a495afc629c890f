#include "cluster/worker.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "base/machine.h"
#include "cli/heap.h"
#include "cli/loading.h"
#include "cli/program.h"
#include "cli/terminal.h"
#include "cluster/channel.h"
#include "cluster/start.h"

namespace plimsoll::cluster {
namespace {

std::string host_name() {
  std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
  int length = 0;
  MPI_Get_processor_name(name.data(), &length);
  return name.data();
}

class Worker {
 public:
  Worker(int rank, Channel root) : rank_(rank), root_(std::move(root)) {}

  Status run(FunctionRef<Result<cli::Arguments>()> parse) {
    while (!experts_) {
      TRY_ASSIGN(const std::string word, root_.receive_text());
      if (word.empty()) return {};
      if (word.starts_with(kEcho)) {
        TRY(root_.send_text(word));
        continue;
      }
      if (const Status done = cli::run_guarded([&] { return obey(word, parse); }); !done.ok())
        report_.error = done.error();
      TRY(root_.send_text(encode(report_)));
    }
    return serve();
  }

 private:
  Status obey(std::string_view word, FunctionRef<Result<cli::Arguments>()> parse) {
    if (word == kPlan) {
      TRY_ASSIGN(arguments_, parse());
      TRY_ASSIGN(model_, cli::open_headers(arguments_));
      TRY_ASSIGN(report_.plan, make_worker_plan(*model_, cli::process_options(arguments_.options)));
      return {};
    }
    if (word == kMeasure) return measure(arguments_, model_, report_);
    cli::limit_heap(report_.plan.heap);
    TRY_ASSIGN(experts_, ExpertWorker::load(*model_, report_.plan.options));
    return {};
  }

  // An empty reply tells rank 0 to do without this one.
  Status serve() {
    while (true) {
      TRY_ASSIGN(const size_t size, root_.receive(experts_->inbox()));
      if (size == 0) break;
      const Result<std::span<const std::byte>> reply = experts_->answer(size);
      if (!reply.ok()) cli::warn(fmt::format("rank {} ({}): {}", rank_, report_.host, reply.error().message));
      TRY(root_.send(reply.ok() ? *reply : std::span<const std::byte>()));
    }
    if (arguments_.quiet) return {};
    cli::tell(fmt::format("rank {} ({}): {} experts, {} read | peak {}, planned {}\n", rank_, report_.host,
                          experts_->experts(), experts_->read(), peak_resident_bytes(), report_.plan.planned));
    return {};
  }

  int rank_;
  Channel root_;
  cli::Arguments arguments_;
  Report report_{host_name()};
  std::optional<Model> model_;
  std::optional<ExpertWorker> experts_;
};

}  // namespace

Status work_for_root(int rank, FunctionRef<Result<cli::Arguments>()> parse) {
  TRY_ASSIGN(Channel root, Channel::open(0));
  return Worker(rank, std::move(root)).run(parse);
}

}  // namespace plimsoll::cluster

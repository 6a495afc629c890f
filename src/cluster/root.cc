#include "cluster/root.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/ranks.h"
#include "cli/terminal.h"
#include "cluster/start.h"

namespace plimsoll::cluster {
namespace {

Error of_rank(const std::string& name, const Error& error) {
  return {error.kind, fmt::format("{}: {}", name, error.message)};
}

// Every report is taken, even after an error, so that each worker waits for a word again. Report 0 stays empty.
Result<std::vector<Report>> tell_all(
    MpiCluster& cluster, uint32_t ranks, std::string_view word,
    FunctionRef<Status()> meanwhile = [] { return Status(); }) {
  for (uint32_t rank = 1; rank < ranks; ++rank) static_cast<void>(cluster.peer(rank).channel.send_text(word));
  Status status = meanwhile();
  std::vector<Report> reports(ranks);
  for (uint32_t rank = 1; rank < ranks; ++rank) {
    MpiCluster::Peer& peer = cluster.peer(rank);
    const Result<std::string> text = peer.channel.receive_text();
    const Result<Report> report = text.ok() ? decode(*text) : text.error();
    reports[rank] = report.ok() ? *report : Report{.error = report.error()};
    if (report.ok()) peer.name = fmt::format("rank {} ({})", rank, report->host);
    if (status.ok() && reports[rank].error) status = of_rank(peer.name, *reports[rank].error);
  }
  TRY(status);
  return reports;
}

Status measure_link(MpiCluster::Peer& peer) {
  constexpr size_t kLong = Channel::kPiece.count() - 1;
  const auto seconds_for = [&](size_t size, int times) -> Result<double> {
    std::string message(kEcho);
    message.resize(size);
    const Stopwatch stopwatch;
    for (int i = 0; i < times; ++i) {
      TRY(peer.channel.send_text(message));
      TRY(peer.channel.receive_text());
    }
    return stopwatch.seconds() / times;
  };
  TRY(seconds_for(kLong, 1));  // wakes the worker, and TCP
  TRY_ASSIGN(peer.facts.round_trip_seconds, seconds_for(kEcho.size(), 16));
  TRY_ASSIGN(const double seconds, seconds_for(kLong, 8));
  peer.facts.link_bytes = 2 * kLong / seconds;
  return {};
}

Status check_agreement(const RankSignature& own, const RankSignature& other, const std::string& name) {
  if (other.model != own.model) {
    return bad_model("{} has another model ({}) than rank 0 ({}); give every rank the same files", name, other.model,
                     own.model);
  }
  if (other.arithmetic != own.arithmetic) {
    return bad_usage("{} has other arithmetic ({}) than rank 0 ({}); run the same build on every rank", name,
                     other.arithmetic, own.arithmetic);
  }
  return {};
}

Status measure_all(MpiCluster& cluster, cli::Arguments& arguments) {
  const uint32_t ranks = arguments.options.ranks;
  Report own;
  std::optional<Model> model;
  TRY_ASSIGN(model, cli::open_headers(arguments));
  TRY_ASSIGN(own.plan, cli::plan_process(*model, arguments.options));
  if (own.plan.refusal) return *own.plan.refusal;
  TRY_ASSIGN(const std::vector<Report> reports,
             tell_all(cluster, ranks, kMeasure, [&] { return measure(arguments, model, own); }));
  arguments.own_facts = cluster.peer(0).facts = {own.speeds};
  for (uint32_t rank = 1; rank < ranks; ++rank) {
    MpiCluster::Peer& peer = cluster.peer(rank);
    TRY(check_agreement(own.signature, reports[rank].signature, peer.name));
    peer.facts.machine = reports[rank].speeds;
    peer.facts.expert_cache = arguments.ranks[rank - 1].plan.pool;
    TRY(measure_link(peer));
    arguments.ranks[rank - 1].facts = peer.facts;
  }
  return {};
}

Status check_command(const cli::Arguments& arguments) {
  const std::array loading{cli::plan_command,  cli::run_command,    cli::serve_command,     cli::bench_command,
                           cli::batch_command, cli::reason_command, cli::perplexity_command};
  if (std::ranges::count(loading, arguments.command) == 0)
    return bad_usage("this command needs no cluster; give it to `plimsoll`");
  if (arguments.model.empty()) return bad_usage("a cluster serves one model; name just one");
  return {};
}

}  // namespace

Status lead(MpiCluster& cluster, uint32_t ranks, cli::Arguments arguments) {
  TRY(check_command(arguments));
  if (ranks == 1) return arguments.command(arguments);
  arguments.options.ranks = ranks;
  TRY_ASSIGN(const std::vector<Report> reports, tell_all(cluster, ranks, kPlan));
  for (uint32_t rank = 1; rank < ranks; ++rank) {
    const std::string& name = cluster.peer(rank).name;
    arguments.ranks.push_back({name, reports[rank].plan});
    for (const std::string& warning : reports[rank].plan.warnings) cli::warn(fmt::format("{}: {}", name, warning));
  }
  const std::optional<Error> refusal = cli::refusal_of(arguments.ranks);
  if (arguments.command == cli::plan_command) {
    if (std::exchange(arguments.probe, false) && !refusal) TRY(measure_all(cluster, arguments));
    return arguments.command(arguments);
  }
  if (refusal) return *refusal;
  TRY(measure_all(cluster, arguments));
  TRY(tell_all(cluster, ranks, kLoad));
  TRY(cluster.start());
  arguments.options.cluster = &cluster;
  return arguments.command(arguments);
}

}  // namespace plimsoll::cluster

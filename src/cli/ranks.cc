#include "cli/ranks.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "cli/loading.h"
#include "cli/plan_lines.h"
#include "plimsoll/cluster.h"

namespace plimsoll::cli {
namespace {

constexpr Bytes kUsualMpi = MiB(48);
constexpr double kUsualRoundTripSeconds = 0.0005, kUsualLinkShare = 0.94;  // Ethernet's and TCP's headers take the rest
constexpr double kUsualDiskBytes = 3e9;

}  // namespace

Result<Arguments> with_imagined_ranks(const Model& model, Arguments arguments) {
  if (!arguments.ranks.empty())
    return bad_usage("--machines describes a cluster that does not exist; use `plimsoll plan`");
  if (*arguments.machines < 2) return bad_usage("--machines must be at least 2; for one, use --probe");
  arguments.options.ranks = *arguments.machines;
  arguments.options.host_items.push_back({"MPI and its buffers", kUsualMpi});
  TRY_ASSIGN(const Plan plan, make_worker_plan(model, process_options(arguments.options)));
  // The probe must fit this machine, whatever those have.
  Plan small = plan;
  small.pool = MiB(256);
  TRY_ASSIGN(MachineSpeeds machine, probe_machine(model, small));
  if (arguments.disk_speed) machine.disk_bytes = static_cast<double>(arguments.disk_speed->count());
  if (machine.disk_bytes == 0) machine.disk_bytes = kUsualDiskBytes;
  arguments.own_facts = {machine};
  const RankFacts facts{machine, kUsualLinkShare * arguments.link_bits / 8, kUsualRoundTripSeconds, plan.pool};
  for (uint32_t rank = 1; rank < *arguments.machines; ++rank)
    arguments.ranks.push_back({fmt::format("rank {}", rank), plan, facts});
  return arguments;
}

std::optional<Error> refusal_of(std::span<const OtherRank> ranks) {
  for (const auto& [name, plan, facts] : ranks) {
    if (plan.refusal) return Error{plan.refusal->kind, fmt::format("{}: {}", name, plan.refusal->message)};
  }
  return std::nullopt;
}

std::optional<Range> cluster_speed(const Model& model, const Plan& plan, const Arguments& arguments) {
  if (!arguments.own_facts || !plan.fits()) return std::nullopt;
  std::vector ranks{*arguments.own_facts};
  ranks.front().expert_cache = forecast_traffic(model, plan).expert_cache;
  for (const OtherRank& rank : arguments.ranks) ranks.push_back(*rank.facts);
  return forecast_cluster_speed(model, plan, ranks);
}

void print_ranks(std::span<const OtherRank> ranks, const std::optional<Range>& speed) {
  for (const auto& [name, plan, facts] : ranks) {
    fmt::print("\nOn {}, {} threads\n\n", name, plan.options.threads.value_or(0));
    print_items(plan.items, plan.planned, plan.limit);
    if (!facts) continue;
    print_line("disk", fmt::format("{:.2f} GB/s", facts->machine.disk_bytes / 1e9));
    print_line("link", fmt::format("{:.2f} Gb/s", facts->link_bytes * 8 / 1e9));
  }
  if (!speed) return;
  fmt::print(
      "\nExpect about {:.3g} tokens a second from {} ranks ({:.3g} to {:.3g}, by how much the router favours some "
      "experts).\n",
      speed->likely, ranks.size() + 1, speed->low, speed->high);
}

void write_ranks(JsonWriter& json, std::span<const OtherRank> ranks) {
  if (ranks.empty()) return;
  json.list("other_ranks");
  for (const auto& [name, plan, facts] : ranks) {
    json.object().field("name", name).field("fits", plan.fits()).field("limit_bytes", plan.limit);
    write_items(json.field("planned_bytes", plan.planned).field("min_memory_bytes", plan.min_memory), "items",
                plan.items);
    if (facts)
      json.field("disk_bytes_per_second", facts->machine.disk_bytes).field("link_bytes_per_second", facts->link_bytes);
    json.end();
  }
  json.end();
}

}  // namespace plimsoll::cli

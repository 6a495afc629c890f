#include "server/server_plan.h"

#include <algorithm>

#include "base/errors.h"
#include "base/machine.h"
#include "base/search.h"

namespace plimsoll::server {
namespace {

constexpr uint32_t kShortestContext = 256, kLongestDefaultContext = 32768;
constexpr Bytes kHeapPerModel = KiB(16);  // its plans, its name, and its lines in a listing

Bytes own_bytes(const Options& options) {
  Bytes total = options.host_heap + options.reserve;
  for (const PlanItem& item : options.host_items) total += item.bytes;
  return total;
}

ServedModel describe(ModelFile file, const Model& model, const Plan& plan) {
  return {std::move(file), model.details(),

          plan, plan.planned - own_bytes(plan.options), plan.heap - plan.options.host_heap};
}

// A model's plans for when small models are to stay beside it, and for when there are none.
struct Candidate {
  ServedModel beside_small, alone;
};

// A model that can be resident takes just that, or an equal part of the room if that is more. A larger one takes all.
Result<Candidate> plan_shares(const ModelFile& file, const Model& model, Options options, const ServerPlan& server,
                              Bytes room, size_t count) {
  const uint32_t longest = std::min(server.limits.context, longest_context(model, options));
  if (options.context) options.context = longest;
  const auto plan_in = [&](Bytes share) -> Result<Plan> {
    Options within = options;
    within.memory = share;
    TRY_ASSIGN(const Plan plan, make_plan(model, within));
    within.context = std::min(longest, *plan.options.context);
    return make_plan(model, within);
  };
  TRY_ASSIGN(const Plan whole, plan_in(room));
  if (whole.min_memory > room) {
    return does_not_fit(
        "too little memory: {} needs {} beside the server's own {}, and the limit is {}; raise --memory, or lower "
        "--context",
        file.name, whole.min_memory, server.own, server.limit);
  }
  if (whole.refusal) return *whole.refusal;
  options.context = whole.options.context;
  const Bytes wanted = std::max(whole.resident_memory, Bytes(room.count() / count));
  TRY_ASSIGN(const Plan alone, plan_in(std::min(wanted, room)));
  TRY_ASSIGN(const Plan least, plan_in(std::min(whole.resident_memory, room - Bytes(room.count() / 8))));
  const bool can_yield = least.fits() && (least.dense_memory <= least.limit || whole.dense_memory > whole.limit);
  return Candidate{describe(file, model, can_yield ? least : whole), describe(file, model, alone)};
}

// Ample shares if all models then fit together. Otherwise resident ones take no more than they need, and if any is
// small, the large ones leave it an eighth of the room.
void choose_shares(std::vector<Candidate>& candidates, Bytes room, ServerPlan& server) {
  Bytes ample;
  for (const Candidate& each : candidates) ample += each.alone.share;
  const bool has_small =
      std::ranges::any_of(candidates, [&](const Candidate& each) { return each.beside_small.share * 8 <= room; });
  for (Candidate& each : candidates) {
    const bool yields = ample > room && (has_small || each.beside_small.plan.all_resident);
    server.models.push_back(std::move(yields ? each.beside_small : each.alone));
  }
}

}  // namespace

Result<Options> serving_options(Options options, FunctionRef<Result<Plan>(const Options&)> plan_for) {
  TRY_ASSIGN(const Plan alone, plan_for(options));
  options.memory = alone.limit;  // what is free changes from moment to moment
  const uint32_t longest = *alone.options.context;
  const auto with_context = [&](uint32_t context) {
    Options served = with_server(options, Limits(context, options.parallel, alone.embeds));
    served.context = context;
    return served;
  };
  if (options.context) return with_context(longest);
  const uint32_t shortest = std::min(longest, kShortestContext);
  TRY_ASSIGN(const Plan least, plan_for(with_context(shortest)));
  // The reserves for a longer context must not be what sends dense weights to the disk.
  const uint32_t fitting = largest_that(longest, [&](uint32_t context) {
    const Result<Plan> plan = plan_for(with_context(context));
    return plan.ok() && plan->fits() && (plan->dense_memory <= plan->limit || least.dense_memory > least.limit);
  });
  return with_context(std::max(fitting, shortest));
}

ServerPlan plan_for_one(ModelFile file, const Model& model, const Plan& plan) {
  return {.limits = Limits(*plan.options.context, plan.options.parallel, plan.embeds),
          .parallel = plan.options.parallel,
          .limit = plan.limit,
          .planned = plan.planned,
          .items = plan.items,
          .own = own_bytes(plan.options),
          .own_heap = plan.options.host_heap,
          .reserve = plan.options.reserve,
          .models = {describe(std::move(file), model, plan)},
          .is_single = true};
}

Result<ServerPlan> plan_for_several(std::span<const ModelFile> files, Options options,
                                    FunctionRef<Result<Model>(const std::string&, Bytes)> open,
                                    FunctionRef<Status(const ModelFile&, const Error&)> leave_out) {
  TRY_ASSIGN(const MachineLimits machine, read_machine_limits());
  const Bytes limit = options.memory.value_or(Bytes(machine.available.count() / 10 * 9));
  if (limit > machine.total)
    return does_not_fit("the limit of {} is above the machine's memory of {}; lower --memory", limit, machine.total);
  options.host_heap += kHeapPerModel * files.size();
  const auto limits_at = [&](uint32_t context) { return Limits(context, options.parallel, true); };
  const auto own_at = [&](uint32_t context) { return own_bytes(with_server(options, limits_at(context))); };
  // A longer context is not worth more than an eighth of the limit to the server.
  const uint32_t context = options.context.value_or(
      std::max(kShortestContext, largest_that(kLongestDefaultContext, [&](uint32_t tokens) {
                 return (own_at(tokens) - own_at(kShortestContext)) * 8 <= limit - own_at(kShortestContext);
               })));
  const Options own = with_server(options, limits_at(context));
  ServerPlan server{limits_at(context), options.parallel, limit,         limit,
                    own.host_items,     own_bytes(own),   own.host_heap, own.reserve};
  const Bytes room = server.room();
  if (room == Bytes())
    return does_not_fit("too little memory: the server takes {} without a model; raise --memory", server.own);

  options.host_items.clear();
  options.host_heap = options.reserve = Bytes();
  std::vector<Candidate> candidates;
  for (const ModelFile& file : files) {
    const Result<Model> model = open(file.path, room + server.own_heap);
    Result<Candidate> candidate =
        model.ok() ? plan_shares(file, *model, options, server, room, files.size()) : model.error();
    if (!candidate.ok()) TRY(leave_out(file, candidate.error()));
    if (candidate.ok()) candidates.push_back(*std::move(candidate));
  }
  choose_shares(candidates, room, server);
  Bytes shares;
  for (const ServedModel& model : server.models) shares += model.share;
  server.planned = server.own + std::min(room, shares);
  server.items.insert(server.items.end(), {{"server heap", server.own_heap}, {"models", server.room()}});
  if (own.reserve > Bytes()) server.items.push_back({"safety margin", own.reserve});
  return server;
}

}  // namespace plimsoll::server

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/errors.h"
#include "cli/chat_turn.h"
#include "cli/commands.h"
#include "cli/hosting.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/plan_lines.h"
#include "cli/prompt.h"
#include "cli/quantisations.h"
#include "cli/ranks.h"
#include "cli/reasoning.h"
#include "cli/terminal.h"
#include "plimsoll/forecast.h"
#include "server/wording.h"

namespace plimsoll::cli {
namespace {

// With the flags of `reason`, also its problem and the memory guard's decision.
struct Workload {
  Plan plan;
  std::optional<Problem> problem;
  MemoryDecision memory;
  std::vector<Quantisation> quantisations;
  std::vector<OtherRank> ranks;
};

struct Forecast {
  Traffic traffic;
  std::optional<MachineSpeeds> machine;
  std::optional<Range> decode_speed;
};

Result<Forecast> make_forecast(const Model& model, const Plan& plan, const Arguments& arguments) {
  Forecast forecast{forecast_traffic(model, plan), {}, cluster_speed(model, plan, arguments)};
  if (!arguments.probe || !plan.fits() || forecast.decode_speed) return forecast;
  TRY_ASSIGN(forecast.machine, probe_machine(model, plan));
  const bool disk_unknown = forecast.machine->disk_bytes == 0 && forecast.traffic.disk_bytes.high > 0;
  if (!disk_unknown && plan.gpu_name.empty())
    forecast.decode_speed = forecast_decode_speed(forecast.traffic, *forecast.machine);
  return forecast;
}

void write_range(JsonWriter& json, std::string_view name, Range range) {
  json.object(name).field("low", range.low).field("high", range.high).field("likely", range.likely).end();
}

void write_forecast(JsonWriter& json, const Forecast& forecast) {
  json.field("weight_bytes_per_token", forecast.traffic.dense + forecast.traffic.experts)
      .field("products_per_token", forecast.traffic.products)
      .field("dense_read_bytes_per_token", forecast.traffic.dense_read)
      .field("prompt_read_bytes", forecast.traffic.prompt_read)
      .field("table_bytes", forecast.traffic.tables);
  write_range(json, "read_bytes_per_token", forecast.traffic.disk_bytes);
  if (forecast.decode_speed) write_range(json, "decode_tps", *forecast.decode_speed);
  if (!forecast.machine) return;
  json.object("probe")
      .field("memory_bytes_per_second", forecast.machine->memory_bytes)
      .field("disk_bytes_per_second", forecast.machine->disk_bytes)
      .field("int8_products_per_second", forecast.machine->int8_products)
      .field("weight_bytes_per_second", forecast.machine->weight_bytes)
      .end();
}

void print_json(const Model& model, const Workload& workload, const Forecast& forecast) {
  const Plan& plan = workload.plan;
  JsonWriter json = json_printer();
  json.object().field("schema_version", 1).field("fits", plan.fits()).field("family", model.family());
  if (plan.refusal) json.field("refusal", plan.refusal->message);
  write_items(json.field("limit_bytes", plan.limit).field("planned_bytes", plan.planned), "items", plan.items);
  if (!plan.gpu_name.empty()) {
    json.field("gpu", plan.gpu_name).field("gpu_limit_bytes", *plan.options.gpu_memory);
    write_items(json.field("gpu_planned_bytes", plan.gpu_planned), "gpu_items", plan.gpu_items);
    json.list_of("left_to_cpu", plan.left_to_cpu);
  }
  json.field("headroom_bytes", plan.limit - plan.planned)
      .field("machine_bytes", plan.machine)
      .field("left_to_os_bytes", plan.machine - plan.planned)
      .field("min_memory_bytes", plan.min_memory)
      .field("dense_memory_bytes", plan.dense_memory)
      .field("full_dense_memory_bytes", plan.full_dense_memory)
      .field("resident_memory_bytes", plan.resident_memory)
      .field("max_context", plan.max_context)
      .field("largest_buffer_bytes", plan.largest_buffer)
      .field("pool_bytes", plan.pool)
      .field("expert_bytes", plan.experts)
      .field("context", plan.options.context.value_or(0))
      .field("chunk", plan.options.chunk.value_or(0))
      .field("span", plan.span)
      .field("draft", plan.drafts)
      .field("parallel", plan.options.parallel)
      .field("threads", plan.options.threads.value_or(0))
      .list_of("warnings", plan.warnings);
  if (workload.problem) {
    json.field("serial", workload.memory.serial);
    write_guards(json.key("reason"), *workload.problem, workload.memory);
  }
  write_ranks(json, workload.ranks);
  write_quantisations(json, workload.quantisations);
  if (plan.fits()) write_forecast(json, forecast);
  json.end_line();
}

void print_traffic(const Plan& plan, const Traffic& traffic) {
  const auto bytes = [](double count) { return Bytes(static_cast<uint64_t>(count)); };
  const bool experts_stream = traffic.expert_cache < plan.experts;
  if (plan.pools_dense || experts_stream || traffic.tables > Bytes()) fmt::print("\n");
  if (traffic.dense_read > Bytes()) {
    fmt::print("Dense weights ({}) stream from disk: {:.0f}% of them in a short chat, and more as the context fills.\n",
               traffic.dense, 100 * share_of(traffic.dense_read, traffic.dense));
  } else if (plan.pools_dense) {
    fmt::print("Dense weights stay in memory in a short chat. As the context fills, some stream from disk.\n");
  }
  if (experts_stream) {
    fmt::print(
        "Experts ({}) stream from disk. Context and scratch that are not in use cache them: up to {}, or {:.0f}%.\n",
        plan.experts, traffic.expert_cache, 100 * share_of(traffic.expert_cache, plan.experts));
  }
  if (traffic.tables > Bytes()) fmt::print("The n-gram table ({}) stays on disk.\n", traffic.tables);
  if (traffic.disk_bytes.high == 0) return;
  const Range& read = traffic.disk_bytes;
  const std::string range = read.low < read.high ? fmt::format(" ({} to {})", bytes(read.low), bytes(read.high)) : "";
  fmt::print("A token of a short chat reads about {}{}, and a prompt of {} tokens {}.\n", bytes(read.likely), range,
             kForecastPrompt, traffic.prompt_read);
}

void print_forecast(const Plan& plan, const Forecast& forecast) {
  print_traffic(plan, forecast.traffic);
  if (!forecast.machine) return;
  fmt::print("\nMemory reads at {:.1f} GB/s", forecast.machine->memory_bytes / 1e9);
  if (forecast.machine->disk_bytes > 0)
    fmt::print(", and the model's disk at {:.1f} GB/s", forecast.machine->disk_bytes / 1e9);
  if (forecast.decode_speed) {
    fmt::print(". Expect about {:.3g} tokens a second.\n", forecast.decode_speed->likely);
  } else {
    fmt::print(". A speed is predicted only for the CPU, and for a model that is on this machine or fits in memory.\n");
  }
}

void print_reasoning(const Problem& problem, const MemoryDecision& memory) {
  const ReasonContext context = problem.context();
  fmt::print("\nReasoning: {}\n\n", describe_rounds(problem, memory));
  print_line("longest trace", std::to_string(context.total()),
             fmt::format("tokens: prompt {} + tails {} + chunk {} + template {}", context.prompt, context.tails,
                         context.chunk, context.wording));
  print_line(fmt::format("least memory for {} at a time", memory.width), to_string(memory.estimate),
             fmt::format("of {}", memory.threshold));
}

void print_table(const Model& model, const Workload& workload, const Forecast& forecast) {
  const Plan& plan = workload.plan;
  fmt::print("{}, context {}, chunk {}, {} at once, {} threads\n\n", model.family(), plan.options.context.value_or(0),
             plan.options.chunk.value_or(0), plan.options.parallel, plan.options.threads.value_or(0));
  print_items(plan.items, plan.planned, plan.limit);
  print_line("left to the OS", to_string(plan.machine - plan.planned), fmt::format("of {}", plan.machine));
  print_line("least memory that would run", to_string(plan.min_memory),
             fmt::format("{} bytes", plan.min_memory.count()));
  print_line("least that holds dense weights", to_string(plan.dense_memory),
             fmt::format("{} with a full context", plan.full_dense_memory));
  print_line("least that holds everything", to_string(plan.resident_memory));
  print_line("longest context that fits", std::to_string(plan.max_context), "tokens");
  print_line("largest single buffer", to_string(plan.largest_buffer));
  if (!plan.gpu_items.empty()) {
    fmt::print("\nOn {}\n\n", plan.gpu_name);
    print_items(plan.gpu_items, plan.gpu_planned, *plan.options.gpu_memory);
    fmt::print("\nLeft to the CPU: {}.\n", fmt::join(plan.left_to_cpu, "; "));
  }
  if (workload.problem) print_reasoning(*workload.problem, workload.memory);
  if (!workload.ranks.empty()) {
    print_ranks(workload.ranks, forecast.decode_speed);
  } else if (plan.fits()) {
    print_forecast(plan, forecast);
  }
  for (const std::string& warning : plan.warnings) fmt::print("\nWarning: {}.\n", warning);
}

void word_in_flags(Plan& plan) {
  if (plan.refusal) plan.refusal->message = server::in_flags(plan.refusal->message);
  for (std::string& warning : plan.warnings) warning = server::in_flags(warning);
}

Status check_prompt(const Model& model, const Plan& plan, const Arguments& arguments) {
  if (plan.embeds && !names_prompt(arguments)) return {};
  // The shortest prompt, if none is given.
  if (!names_prompt(arguments)) return check_request(plan, {.prompt = {0}, .max_tokens = arguments.max_tokens});
  return before_loading(plan, [&]() -> Status {
    TRY_ASSIGN(const std::string text, read_prompt(arguments));
    TRY_ASSIGN(ChatTurn turn, ChatTurn::prepare(model, arguments, {}, text));
    return check_request(plan, turn.request());
  });
}

Result<Workload> plan_replies(const Model& model, const Arguments& arguments) {
  TRY_ASSIGN(const Options options, arguments.serves ? server_options(model, arguments) : arguments.options);
  TRY_ASSIGN(Plan plan, plan_process(model, options));
  if (const Status request = check_prompt(model, plan, arguments); !request.ok()) {
    if (request.error().kind != ErrorKind::kDoesNotFit) return request.error();
    plan.refusal = plan.refusal.value_or(request.error());
  }
  return Workload{std::move(plan)};
}

Result<Workload> plan_rounds(const Model& model, const Arguments& arguments) {
  std::optional<std::string> text;
  if (!names_prompt(arguments)) text = "";
  TRY_ASSIGN(PlannedProblem given, plan_given_problem(model, arguments, text));
  return Workload{std::move(given.planned.plan), given.problem, given.planned.memory};
}

}  // namespace

Status plan_command(const Arguments& given) {
  std::vector<Quantisation> quantisations = compare_quantisations(given);
  if (!given.json) print_quantisations(quantisations);
  TRY_ASSIGN(const Model model, open_headers(given));
  TRY_ASSIGN(const Arguments arguments, given.machines ? with_imagined_ranks(model, given) : given);
  TRY_ASSIGN(Workload workload, (arguments.reason ? plan_rounds : plan_replies)(model, arguments));
  workload.quantisations = std::move(quantisations);
  workload.ranks = arguments.ranks;
  if (workload.plan.fits()) workload.plan.refusal = refusal_of(workload.ranks);
  word_in_flags(workload.plan);
  TRY_ASSIGN(const Forecast forecast, make_forecast(model, workload.plan, arguments));
  (arguments.json ? print_json : print_table)(model, workload, forecast);
  if (workload.plan.refusal) return *workload.plan.refusal;
  return {};
}

}  // namespace plimsoll::cli

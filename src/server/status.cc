#include "server/status.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/machine.h"

namespace plimsoll::server {
namespace {

// The pool as it is used now. The rest does not change, and stands as planned.
struct Use {
  Bytes fixed, weights, scratch, context, prefixes, experts;

  void add(const ServedModel& model, const ModelState& state) {
    if (!state.is_loaded) return;
    const auto found = std::ranges::find(model.plan.items, "resident weights", &PlanItem::name);
    const Bytes resident = found == model.plan.items.end() ? Bytes() : found->bytes;
    fixed += model.share - model.heap - model.plan.pool - resident;
    weights += resident + state.engine.dense;
    scratch += state.engine.scratch;
    context += state.engine.context;
    prefixes += state.engine.prefixes;
    experts += state.engine.experts;
  }
};

std::vector<PlanItem> live_items(const Snapshot& now) {
  Use use{.fixed = now.plan.own - now.plan.own_heap - now.plan.reserve};
  for (size_t i = 0; i < now.models.size(); ++i) use.add(now.plan.models[i], now.models[i]);
  return {{"program and stacks", use.fixed}, {"heap", now.heap},       {"resident weights", use.weights},
          {"step scratch", use.scratch},     {"context", use.context}, {"cached prefixes", use.prefixes},
          {"cached experts", use.experts}};
}

Statistics all_engines(const Snapshot& now) {
  Statistics total = now.past;
  for (const ModelState& state : now.models) {
    add_counts(state.engine, total);
    total.running += state.engine.running;
  }
  return total;
}

void write_models(JsonWriter& json, const Snapshot& now) {
  json.list("models");
  for (size_t i = 0; i < now.models.size(); ++i) {
    const ServedModel& model = now.plan.models[i];
    const ModelState& state = now.models[i];
    Use use;
    use.add(model, state);
    json.object().field("name", model.file.name).field("context", model.context()).field("chats", model.details.chats);
    json.field("state", state.is_loaded ? "loaded" : state.is_loading ? "loading" : "unloaded");
    json.field("share_bytes", model.share);
    json.field("used_bytes", use.fixed + use.weights + use.scratch + use.context + use.prefixes + use.experts).end();
  }
  json.end();
}

uint64_t reply_tokens(const Activity& activity) {
  uint64_t tokens = activity.reply_tokens;
  for (const Activity::Progress& request : activity.requests) tokens += request.reply_tokens;
  return tokens;
}

void write_items(JsonWriter& json, const std::vector<PlanItem>& items) {
  json.list("items");
  for (const PlanItem& item : items) json.object().field("name", item.name).field("bytes", item.bytes).end();
  json.end();
}

void write_live(JsonWriter& json, const Snapshot& now) {
  const Statistics engine = all_engines(now);
  write_items(json.object("live").field("peak_bytes", peak_resident_bytes()), live_items(now));
  json.field("computed_tokens", engine.computed_tokens).field("reply_tokens", reply_tokens(now.activity));
  json.field("expert_demands", engine.expert_demands).field("expert_hits", engine.expert_hits);
  json.field("read_bytes", engine.read).field("last_prefill_tps", now.activity.last_prefill_speed).list("requests");
  for (const Activity::Progress& request : now.activity.requests) {
    json.object().field("id", request.number).field("prompt_tokens", request.prompt_tokens);
    json.field("prompt_tokens_done", request.prompt_tokens_done).field("reply_tokens", request.reply_tokens).end();
  }
  json.end().end();
}

class Metrics {
 public:
  Metrics& family(std::string_view name, std::string_view help) {
    name_ = name;
    text += fmt::format("# HELP plimsoll_{0} {1}\n# TYPE plimsoll_{0} {2}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge");
    return *this;
  }
  void value(auto number) { text += fmt::format("plimsoll_{} {}\n", name_, number); }
  Metrics& value(std::string_view label, std::string_view which, uint64_t number) {
    text += fmt::format("plimsoll_{}{{{}=\"{}\"}} {}\n", name_, label, which, number);
    return *this;
  }

  std::string text;

 private:
  std::string_view name_;
};

}  // namespace

void write_plan(JsonWriter& json, const Snapshot& now) {
  const ServerPlan& plan = now.plan;
  json.object().field("schema_version", 1).field("model", plan.is_single ? plan.models.front().file.name : "");
  json.field("context", plan.limits.context)
      .field("parallel", plan.parallel)
      .field("limit_bytes", plan.limit)
      .field("planned_bytes", plan.planned);
  write_items(json, plan.items);
  json.object("limits").field("body_bytes", plan.limits.body).field("prompt_text_bytes", plan.limits.prompt_text);
  json.field("json_depth", kMostJsonDepth).field("list_items", plan.limits.list_items);
  json.field("requests", plan.limits.places).field("connections", plan.limits.http().connections).end();
  write_models(json, now);
  write_live(json, now);
  json.end();
}

std::string metrics_text(const Snapshot& now) {
  const Activity& activity = now.activity;
  const Statistics engine = all_engines(now);
  const size_t running = std::min<size_t>(engine.running, activity.requests.size());
  Metrics out;
  out.family("requests_total", "Requests by how they ended.");
  out.value("outcome", "completed", activity.completed).value("outcome", "cancelled", activity.cancelled);
  out.value("outcome", "failed", activity.failed).value("outcome", "refused", now.refused);
  out.family("requests_running", "Requests that hold context.").value(running);
  out.family("requests_waiting", "Requests in the queue.").value(activity.requests.size() - running);
  out.family("prompt_tokens_total", "Prompt tokens read, the cached ones too.").value(activity.prompt_tokens);
  out.family("cached_tokens_total", "Prompt tokens that were not computed again.").value(activity.cached_tokens);
  out.family("reply_tokens_total", "Tokens sampled.").value(reply_tokens(activity));
  out.family("computed_tokens_total", "Tokens that went through the model.").value(engine.computed_tokens);
  out.family("prefill_seconds_total", "Time to each first token.").value(activity.prefill_seconds);
  out.family("decode_seconds_total", "Time from each first token to the last.").value(activity.decode_seconds);
  out.family("pauses_total", "Times that a request gave its context up to an older one.").value(engine.pauses);
  out.family("drafted_tokens_total", "Tokens that were guessed ahead.").value(engine.drafted);
  out.family("accepted_tokens_total", "Guesses that were right.").value(engine.accepted);
  out.family("expert_demands_total", "Experts needed.").value(engine.expert_demands);
  out.family("expert_hits_total", "Experts that took no read.").value(engine.expert_hits);
  out.family("read_bytes_total", "Bytes read from the model's files.").value(engine.read.count());
  out.family("memory_limit_bytes", "The limit.").value(now.plan.limit.count());
  out.family("memory_planned_bytes", "The plan.").value(now.plan.planned.count());
  out.family("memory_peak_bytes", "The most that has been resident.").value(peak_resident_bytes().count());
  out.family("memory_bytes", "Memory in use.");
  for (const PlanItem& item : live_items(now)) out.value("item", item.name, item.bytes.count());
  return std::move(out.text);
}

}  // namespace plimsoll::server

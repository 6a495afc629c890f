#include "cluster/start.h"

#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "cli/loading.h"

namespace plimsoll::cluster {
namespace {

using Json = nlohmann::json;

Json to_json(const std::optional<Error>& error) { return error ? Json::array({error->kind, error->message}) : Json(); }

std::optional<Error> error_in(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(Error{json.at(0), json.at(1)});
}

}  // namespace

std::string encode(const Report& report) {
  const Plan& plan = report.plan;
  Json items = Json::array();
  for (const PlanItem& item : plan.items) items.push_back(Json::array({item.name, item.bytes.count()}));
  const Json json{{"host", report.host},
                  {"error", to_json(report.error)},
                  {"refusal", to_json(plan.refusal)},
                  {"warnings", plan.warnings},
                  {"items", items},
                  {"sizes", {plan.planned.count(), plan.limit.count(), plan.min_memory.count(), plan.pool.count()}},
                  {"threads", plan.options.threads.value_or(0)},
                  {"arithmetic", report.signature.arithmetic},
                  {"model", report.signature.model},
                  {"speeds", {report.speeds.disk_bytes, report.speeds.int8_products, report.speeds.weight_bytes}}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Result<Report> decode(std::string_view text) try {
  const Json json = Json::parse(text);
  const auto size = [&](size_t index) { return Bytes(json.at("sizes").at(index).get<uint64_t>()); };
  const Json& speeds = json.at("speeds");
  Report report{json.at("host"),
                error_in(json.at("error")),
                {.refusal = error_in(json.at("refusal")),
                 .warnings = json.at("warnings"),
                 .options = {.threads = json.at("threads").get<uint32_t>()},
                 .planned = size(0),
                 .limit = size(1),
                 .min_memory = size(2),
                 .pool = size(3)},
                {json.at("arithmetic"), json.at("model")},
                {.disk_bytes = speeds.at(0), .int8_products = speeds.at(1), .weight_bytes = speeds.at(2)}};
  for (const Json& item : json.at("items"))
    report.plan.items.push_back({item.at(0), Bytes(item.at(1).get<uint64_t>())});
  return report;
} catch (const Json::exception&) {
  return failed("its report cannot be read; run the same build on every rank");
}

Status measure(const cli::Arguments& arguments, std::optional<Model>& model, Report& report) {
  if (!model->is_local()) {
    model.reset();
    TRY_ASSIGN(const std::string path, cli::download(arguments.model, false));
    TRY_ASSIGN(model, Model::open(path, arguments.opening));
  }
  TRY_ASSIGN(report.signature, rank_signature(*model));
  TRY_ASSIGN(report.speeds, probe_machine(*model, report.plan));
  return {};
}

}  // namespace plimsoll::cluster

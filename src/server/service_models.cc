// What every request with a body goes through: finding its model, waiting for its turn, and being prepared.
#include <fmt/format.h>

#include "base/errors.h"
#include "base/stopwatch.h"
#include "plimsoll/library.h"
#include "server/api/listings.h"
#include "server/api/ollama.h"
#include "server/service.h"

namespace plimsoll::server {
namespace {

constexpr std::chrono::milliseconds kTimeBetweenChecks(100);
constexpr size_t kLongestListing = 4096;

// What a body says about the model, before that is loaded to read the rest.
struct Wishes {
  std::string model;
  OllamaWishes ollama;
};

Status read_wishes(const HttpRequest& request, const Limits& limits, Wishes& wishes) {
  return read_json(request.body, limits.list_items, [&](const Field& body) {
    const Field name = body["model"].is_set() || !is_ollama_route(request.path) ? body["model"] : body["name"];
    if (!name.text().empty()) wishes.model = name.name();
    if (is_ollama_route(request.path)) wishes.ollama = read_ollama_wishes(request.path, body);
  });
}

}  // namespace

std::variant<size_t, Failure> Service::find_model(std::string_view name) const {
  const std::vector<size_t> found = plan_.is_single ? std::vector<size_t>{0} : match_names(name, full_names_);
  if (found.size() == 1) return found.front();
  std::string known;
  for (const ServedModel& model : plan_.models) {
    if (known.size() < kLongestListing) known += (known.empty() ? "" : ", ") + model.file.name;
  }
  return Failure{Failure::Kind::kNoModel, fmt::format("the model {:?} {}; the models are {}", name,
                                                      found.empty() ? "was not found" : "could be several", known)};
}

Service::Answer Service::with_model(HttpRequest& request, Work work) {
  Wishes wishes;
  if (!plan_.is_single || is_ollama_route(request.path)) {
    const Status read = preprocessor_.run([&] { return read_wishes(request, plan_.limits, wishes); });
    if (!read.ok()) return Failure::from(read.error());
  }
  const auto found = find_model(wishes.model);
  if (const Failure* failure = std::get_if<Failure>(&found)) return *failure;
  const size_t model = std::get<size_t>(found);
  const auto [keep_seconds, has_no_prompt] = wishes.ollama;
  const auto acknowledge = [&](const char* reason) {
    return json_response(200, [&name = plan_.models[model].file.name, reason](JsonWriter& json) {
      write_ollama_done(json, name, reason);
    });
  };
  if (has_no_prompt && keep_seconds == 0) {
    models_.keep_for(model, 0);
    return acknowledge("unload");
  }

  const auto gives_up = [&] { return commons_.drain.begun() || request.disconnected(); };
  Admission admission;
  for (const std::lock_guard turn(for_places_); !admission.places;) {
    if (gives_up()) return Failure::from(shutting_down());
    admission.places = places_.take(1, kTimeBetweenChecks);
  }
  const Stopwatch stopwatch;
  Result<LoadedModels::Lease> loaded = models_.acquire(model, gives_up);
  if (!loaded.ok()) return Failure::from(loaded.error());
  admission.loaded = *std::move(loaded);
  admission.load_seconds = stopwatch.seconds();
  if (keep_seconds) models_.keep_for(model, *keep_seconds);
  return has_no_prompt ? acknowledge("load") : work(admission);
}

Service::Answer Service::show_model(HttpRequest& request) {
  Wishes wishes;
  if (auto failure = prepare(request, [&](Bytes&) { return read_wishes(request, plan_.limits, wishes); }))
    return *failure;
  const auto found = find_model(wishes.model);
  if (const Failure* failure = std::get_if<Failure>(&found)) return *failure;
  return json_response(
      200, [&model = plan_.models[std::get<size_t>(found)]](JsonWriter& json) { write_ollama_model(json, model); });
}

// Work that finds the queue's memory taken lets go of all that it has, and says how much it lacks. It is done again
// when that is free. The waiting is here, since replies need the preprocessor in order to end.
std::optional<Failure> Service::prepare(HttpRequest& request, FunctionRef<Status(Bytes& lacking)> work) {
  const std::lock_guard turn(for_queue_);
  Status status;
  for (Bytes lacking = Bytes::max(); lacking > Bytes();) {
    lacking = Bytes();
    status = preprocessor_.run([&] { return request.disconnected() ? cancelled() : work(lacking); });
    if (lacking > plan_.limits.queue) {
      status = bad_usage("the request needs more than the {} that the plan has for the queue; send it in parts",
                         plan_.limits.queue);
      break;
    }
    while (lacking > Bytes() && !queue_.take(lacking.count(), kTimeBetweenChecks)) {
      if (commons_.drain.begun() || request.disconnected()) return Failure::from(shutting_down());
    }
  }
  request.free_body();
  return status.ok() ? std::nullopt : std::optional(Failure::from(status.error()));
}

Service::Answer Service::prepare_small(HttpRequest& request, LoadedModels::Lease loaded,
                                       FunctionRef<Result<SmallAnswer>()> make) {
  const auto kept = std::make_shared<std::pair<Budget::Lease, SmallAnswer>>();
  const auto work = [&](Bytes& lacking) -> Status {
    TRY_ASSIGN(SmallAnswer answer, make());
    kept->first = queue_.try_take(answer.heap.count());
    kept->first ? void(kept->second = std::move(answer)) : void(lacking = answer.heap);
    return {};
  };
  if (std::optional<Failure> failure = prepare(request, work)) return *failure;
  return json_response(200, [loaded = std::move(loaded), kept](JsonWriter& json) { kept->second.write(json); });
}

}  // namespace plimsoll::server

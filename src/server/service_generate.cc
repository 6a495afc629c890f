// The routes that take a prompt.
#include <ctime>
#include <random>

#include "base/errors.h"
#include "server/delivery.h"
#include "server/intake.h"
#include "server/service.h"

namespace plimsoll::server {
namespace {

constexpr const char* kEventStream = "text/event-stream; charset=utf-8";

Failure busy() { return {Failure::Kind::kBusy, "the queue of requests is full; try again"}; }
Failure stopping() { return {Failure::Kind::kBusy, "the server is shutting down"}; }

uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

HttpResponse failed_stream(Intake intake, const Failure& failure) {
  HttpResponse response = json_response(200, [kept = std::make_shared<Intake>(std::move(intake)), failure](auto& json) {
    kept->task.writer->begin(json);
    kept->task.writer->fail(json, failure);
  });
  response.content_type = kEventStream;
  return response;
}

}  // namespace

std::optional<Failure> Service::prepare(HttpRequest& request, FunctionRef<Status()> work) {
  const Status prepared = workshop_.run([&] { return request.disconnected() ? cancelled() : work(); });
  request.free_body();
  return prepared.ok() ? std::nullopt : std::optional(Failure::from(prepared.error()));
}

std::optional<Failure> Service::take_in(HttpRequest& request, const Api& api, Intake& intake,
                                        FunctionRef<Status()> last_step) {
  return prepare(request, [&] {
    Status status = intake.translate(api, request.body);
    if (status.ok()) status = intake.tokenize();
    if (status.ok()) status = last_step();
    return intake.keep(status, queue_);
  });
}

Service::Answer Service::convert_tokens(HttpRequest& request, decltype(tokenize)& convert) {
  const auto kept = std::make_shared<std::pair<Budget::Lease, TokenAnswer>>();
  const auto work = [&]() -> Status {
    TRY_ASSIGN(TokenAnswer answer, convert(loaded_->model, limits_, request.body));
    kept->first = queue_.take(answer.heap.count());
    if (!kept->first) return Error{ErrorKind::kBusy, busy().message};
    kept->second = std::move(answer);
    return {};
  };
  if (std::optional<Failure> failure = prepare(request, work)) return *failure;
  return json_response(200, [kept](JsonWriter& json) { kept->second.write(json); });
}

Service::Answer Service::count_tokens(HttpRequest& request) {
  Intake intake(loaded_->model, loaded_->plan, limits_);
  size_t tokens = 0;
  const auto count = [&]() -> Status {
    tokens = intake.task.request.prompt.size();
    return {};
  };
  if (std::optional<Failure> failure = take_in(request, kMessagesApi, intake, count)) return *failure;
  return json_response(200, [tokens](JsonWriter& json) { json.object().field("input_tokens", tokens).end(); });
}

Service::Answer Service::generate(HttpRequest& request, const Api& api) {
  if (drain_.begun()) return stopping();
  Budget::Lease place = places_.take(1);
  if (!place) return busy();
  const uint64_t number = ++requests_;
  Intake intake(loaded_->model, loaded_->plan, limits_);
  intake.model_name = loaded_->host.model_name;
  intake.task.request.sampling = loaded_->host.sampling;
  if (!loaded_->host.seeded) intake.task.request.sampling.seed = random_seed();

  const std::optional<Failure> failure = take_in(request, api, intake, [&] { return intake.fit(); });
  if (failure && !(failure->kind == Failure::Kind::kOverflow && api.streams_overflow && intake.task.stream)) {
    return *failure;
  }
  // Each trace that it runs at once takes a place in the engine's queue.
  if (const uint32_t width = intake.problem ? intake.problem->memory.width : 1; width > 1) {
    place.reset();
    place = places_.take(width);
    if (!place) return busy();
  }
  intake.task.writer->context = {.id = id_prefix_ + std::to_string(number),
                                 .model = intake.model_name,
                                 .created = std::time(nullptr),
                                 .prompt_tokens = static_cast<uint32_t>(intake.task.request.prompt.size()),
                                 .scores = intake.scores(),
                                 .vocabulary = &loaded_->model.vocabulary(),
                                 .workshop = &workshop_,
                                 .problem = intake.problem.get()};
  if (!failure) return deliver(request, number, std::move(place), intake);
  note_refusal(request, *failure);
  return failed_stream(std::move(intake), *failure);
}

Service::Answer Service::deliver(const HttpRequest& request, uint64_t number, Budget::Lease place, Intake& intake) {
  const uint32_t scores = intake.scores();
  const auto generation = std::make_shared<Generation>(number, std::move(intake.task.request), std::move(intake.parser),
                                                       scores, intake.task.scores_prompt);
  generation->problem = std::move(intake.problem);
  generation->place = std::move(place);
  generation->queue_heap = std::move(intake.heap);
  if (!dispatcher_.enqueue(generation)) return stopping();
  const auto delivery = std::make_shared<Delivery>(request, generation, std::move(intake.task.writer), log_);

  HttpResponse response{.headers = {{"X-Request-Id", std::to_string(number)}}};
  if (intake.task.stream) {
    response.content_type = kEventStream;
    response.write_body = [this, delivery](ByteSink sink) {
      delivery->stream(sink, as_duration(settings_.keep_alive_seconds));
    };
    return response;
  }
  const Status reply = delivery->wait();
  if (!reply.ok() && request.disconnected()) return HttpResponse{.status = 408};
  if (!reply.ok()) return Failure::from(reply.error());
  response.write_body = [delivery](ByteSink sink) { delivery->write_whole(sink); };
  return response;
}

}  // namespace plimsoll::server

// The routes that take a prompt.
#include <ctime>
#include <random>

#include "base/errors.h"
#include "server/delivery.h"
#include "server/request_builder.h"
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

HttpResponse failed_stream(RequestBuilder builder, const Failure& failure) {
  HttpResponse response =
      json_response(200, [kept = std::make_shared<RequestBuilder>(std::move(builder)), failure](auto& json) {
        kept->task.writer->begin(json);
        kept->task.writer->fail(json, failure);
      });
  response.content_type = kEventStream;
  return response;
}

}  // namespace

std::optional<Failure> Service::prepare(HttpRequest& request, FunctionRef<Status()> work) {
  const Status prepared = preprocessor_.run([&] { return request.disconnected() ? cancelled() : work(); });
  request.free_body();
  return prepared.ok() ? std::nullopt : std::optional(Failure::from(prepared.error()));
}

std::optional<Failure> Service::build_request(HttpRequest& request, const Api& api, RequestBuilder& builder,
                                              FunctionRef<Status()> last_step) {
  return prepare(request, [&] {
    Status status = builder.translate(api, request.body);
    if (status.ok()) status = builder.tokenize();
    if (status.ok()) status = last_step();
    return builder.keep(status, queue_);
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
  RequestBuilder builder(loaded_->model, loaded_->plan, limits_);
  size_t tokens = 0;
  const auto count = [&]() -> Status {
    tokens = builder.task.request.prompt.size();
    return {};
  };
  if (std::optional<Failure> failure = build_request(request, kMessagesApi, builder, count)) return *failure;
  return json_response(200, [tokens](JsonWriter& json) { json.object().field("input_tokens", tokens).end(); });
}

Service::Answer Service::generate(HttpRequest& request, const Api& api) {
  if (drain_.begun()) return stopping();
  Budget::Lease place = places_.take(1);
  if (!place) return busy();
  const uint64_t number = ++requests_;
  RequestBuilder builder(loaded_->model, loaded_->plan, limits_);
  builder.model_name = loaded_->host.model_name;
  builder.task.request.sampling = loaded_->host.sampling;
  if (!loaded_->host.seeded) builder.task.request.sampling.seed = random_seed();

  const std::optional<Failure> failure = build_request(request, api, builder, [&] { return builder.fit(); });
  if (failure && !(failure->kind == Failure::Kind::kOverflow && api.streams_overflow && builder.task.stream)) {
    return *failure;
  }
  // Each trace that it runs at once takes a place in the engine's queue.
  if (const uint32_t width = builder.problem ? builder.problem->memory.width : 1; width > 1) {
    place.reset();
    place = places_.take(width);
    if (!place) return busy();
  }
  builder.task.writer->context = {.id = id_prefix_ + std::to_string(number),
                                  .model = builder.model_name,
                                  .created = std::time(nullptr),
                                  .prompt_tokens = static_cast<uint32_t>(builder.task.request.prompt.size()),
                                  .scores = builder.scores(),
                                  .vocabulary = &loaded_->model.vocabulary(),
                                  .preprocessor = &preprocessor_,
                                  .problem = builder.problem.get()};
  if (!failure) return deliver(request, number, std::move(place), builder);
  note_refusal(request, *failure);
  return failed_stream(std::move(builder), *failure);
}

Service::Answer Service::deliver(const HttpRequest& request, uint64_t number, Budget::Lease place,
                                 RequestBuilder& builder) {
  const uint32_t scores = builder.scores();
  const auto generation = std::make_shared<Generation>(number, std::move(builder.task.request),
                                                       std::move(builder.parser), scores, builder.task.scores_prompt);
  generation->problem = std::move(builder.problem);
  generation->place = std::move(place);
  generation->queue_heap = std::move(builder.heap);
  if (!dispatcher_.enqueue(generation)) return stopping();
  const auto delivery = std::make_shared<Delivery>(request, generation, std::move(builder.task.writer), log_);

  HttpResponse response{.headers = {{"X-Request-Id", std::to_string(number)}}};
  if (builder.task.stream) {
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

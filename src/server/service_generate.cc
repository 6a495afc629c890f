// The routes that take a prompt.
#include <ctime>
#include <random>

#include "base/errors.h"
#include "server/delivery.h"
#include "server/request_builder.h"
#include "server/service.h"

namespace plimsoll::server {
namespace {

uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

HttpResponse failed_stream(RequestBuilder builder, const Api& api, const Failure& failure) {
  HttpResponse response =
      json_response(200, [kept = std::make_shared<RequestBuilder>(std::move(builder)), failure](auto& json) {
        kept->task.writer->begin(json);
        kept->task.writer->fail(json, failure);
      });
  response.content_type = api.stream_type;
  return response;
}

// The replies to one request are held until the last has ended, and those to scored prompts are sure to be large.
Status check_scores(const std::list<RequestBuilder>& builders, const Limits& limits) {
  Bytes scores;
  for (const RequestBuilder& builder : builders) {
    if (builder.task.scores_prompt)
      scores += Bytes(sizeof(TokenLogprob)) * builder.scores() * builder.task.request.prompt.size();
  }
  if (builders.size() == 1 || scores * 2 <= limits.replies) return {};
  return bad_usage("the prompts' logprobs need more than the {} that the plan has for replies; send fewer at once",
                   limits.replies);
}

}  // namespace

Service::Answer Service::count_tokens(HttpRequest& request, const LoadedModel& loaded) {
  return prepare_small(request, {}, [&]() -> Result<SmallAnswer> {
    RequestBuilder builder(loaded.model, loaded.served.plan, loaded.limits);
    TRY(builder.translate(kMessagesApi, request.body));
    TRY(builder.tokenize());
    return SmallAnswer{Bytes(), [tokens = builder.task.request.prompt.size()](JsonWriter& json) {
                         json.object().field("input_tokens", tokens).end();
                       }};
  });
}

Service::Answer Service::generate(HttpRequest& request, const Api& api, Admission& admission) {
  const LoadedModel& loaded = *admission.loaded;
  const uint64_t number = ++requests_;
  std::list<RequestBuilder> builders;  // one for each reply
  const auto build = [&](Bytes& lacking) {
    Status status;
    Bytes held;
    do {
      RequestBuilder& builder = builders.emplace_back(loaded.model, loaded.served.plan, loaded.limits);
      builder.task.choice = static_cast<uint32_t>(builders.size() - 1);
      builder.task.request.sampling = loaded.sampling;
      if (!host_.seeded) builder.task.request.sampling.seed = random_seed();
      status = builder.build(api, request.body);
      held += builder.heap_bytes();
      if (!(builder.heap = queue_.try_take(builder.heap_bytes().count()))) {
        builders.clear();
        lacking = held;
        return Status();
      }
    } while (status.ok() && builders.size() < builders.front().task.choices);
    return status.ok() ? check_scores(builders, loaded.limits) : status;
  };
  const std::optional<Failure> failure = prepare(request, build);
  if (failure && !(failure->kind == Failure::Kind::kOverflow && api.streams_overflow && builders.back().task.stream)) {
    return *failure;
  }
  // Each trace that it runs at once takes a place in the engine's queue.
  if (const auto& problem = builders.front().problem; problem && problem->memory.width > 1) {
    Budget::Lease more = places_.take(problem->memory.width - 1);
    if (!more) return Failure{Failure::Kind::kBusy, "the queue has too few places for the traces now; try again"};
    Budget::join(admission.places, std::move(more));
  }
  for (RequestBuilder& builder : builders) {
    const Task& task = builder.task;
    task.writer->context = {.id = id_prefix_ + std::to_string(number),
                            .model = loaded.served.file.name,
                            .created = std::time(nullptr),
                            .choice = task.choice,
                            .choices = task.choices,
                            .repeats_prompt = task.choice % task.replies > 0,
                            .load_seconds = admission.load_seconds,
                            .prompt_tokens = static_cast<uint32_t>(task.request.prompt.size()),
                            .scores = builder.scores(),
                            .vocabulary = &loaded.model.vocabulary(),
                            .preprocessor = &preprocessor_,
                            .problem = builder.problem.get()};
  }
  if (!failure) return deliver(request, api, number, std::move(admission), builders);
  note_refusal(request, *failure);
  return failed_stream(std::move(builders.back()), api, *failure);
}

Service::Answer Service::deliver(const HttpRequest& request, const Api& api, uint64_t number, Admission admission,
                                 std::list<RequestBuilder>& builders) {
  // As many of its replies run at once as it can find places for.
  size_t width = 1;
  for (; width < std::min<size_t>(builders.size(), plan_.parallel); ++width) {
    Budget::Lease place = places_.try_take(1);
    if (!place) break;
    Budget::join(admission.places, std::move(place));
  }
  const bool streams = builders.front().task.stream;
  std::vector<Delivery::Choice> choices;
  Generations generations;
  for (RequestBuilder& builder : builders) {
    const uint32_t scores = builder.scores();
    const auto generation = std::make_shared<Generation>(number, std::move(builder.task.request),
                                                         std::move(builder.parser), scores, builder.task.scores_prompt);
    generation->problem = std::move(builder.problem);
    generation->queue_heap = std::move(builder.heap);
    if (choices.size() >= width) generation->after = choices[choices.size() - width].generation;
    choices.push_back({generation, std::move(builder.task.writer)});
    generations.push_back(generation);
  }
  const auto held = std::make_shared<Admission>(std::move(admission));
  if (!held->loaded->dispatcher.enqueue(std::move(generations))) return Failure::from(shutting_down());
  const auto delivery = std::make_shared<Delivery>(request, held, std::move(choices), log_);

  HttpResponse response{.headers = {{"X-Request-Id", std::to_string(number)}}};
  if (streams) {
    response.content_type = api.stream_type;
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

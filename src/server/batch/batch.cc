#include "server/batch.h"

#include <fmt/format.h>

#include <cstring>
#include <unordered_map>

#include "base/errors.h"
#include "server/batch/line_reader.h"
#include "server/batch/results.h"
#include "server/http/responders.h"
#include "server/service.h"
#include "server/text_hash.h"

namespace plimsoll::server {
namespace {

using Line = LineReader::Line;

constexpr Bytes kLongestSurveyed = KiB(256);
constexpr Bytes kHeapPerLine = Bytes(64);  // its hash in a table
constexpr uint64_t kTemplateTokens = 1024;

uint64_t hash_of(std::string_view text) {
  uint64_t hash = 0;
  std::memcpy(&hash, sha256(text).data(), sizeof hash);
  return hash;
}

// A text has no more tokens than bytes. A line that will be refused needs none.
uint64_t most_tokens(const Line& line) {
  uint64_t reply = 0;
  if (Bytes(line.size) > kLongestSurveyed) return UINT32_MAX;
  std::ignore = read_json(line.text, 0, [&](const Field& root) {
    const Field body = root["body"],
                most = body["max_output_tokens"] | body["max_completion_tokens"] | body["max_tokens"];
    if (body.is_object())
      reply = body["reason"].present() ? UINT32_MAX : most.integer(0, UINT32_MAX).value_or(UINT32_MAX);
  });
  return line.size + kTemplateTokens + reply;
}

struct Job {
  uint64_t id = 0, line = 0;
  std::string custom_id;
  std::optional<Failure> fault;
  HttpRequest request;
};

class Batch {
 public:
  Batch(Service& service, Drain& drain, LineReader input, Results& results,
        FunctionRef<void(const BatchProgress&)> show)
      : service_(service), drain_(drain), input_(std::move(input)), results_(results), show_(show) {}

  Result<BatchProgress> run() {
    std::vector<Thread> workers;
    for (uint32_t i = 0; i < limits_.places; ++i) {
      ++working_;
      Result<Thread> worker =
          Thread::start({"to answer requests", Responders::kStack, false, "lower --parallel"}, [this] { work(); });
      worker.ok() ? workers.push_back(*std::move(worker)) : leave(worker.error());
    }
    leave({});
    const Status served = service_.run();
    workers.clear();
    // With nothing left to do, it ends before the model has loaded.
    if (!served.ok() && served.error().kind != ErrorKind::kCancelled) return served.error();
    TRY(outcome_);
    progress_.foreign = results_.unclaimed();
    return progress_;
  }

 private:
  void work() try {
    Status status;
    while (status.ok() && !drain_.begun()) {
      Result<std::optional<Job>> job = next_job();
      if (job.ok() && !*job) break;
      status = job.ok() ? answer(**job) : job.error();
    }
    leave(status);
  } catch (const std::exception& error) {
    leave(drain_.begun() ? Status() : failed("a request has failed ({})", error.what()));
  }

  void leave(const Status& status) {
    const std::lock_guard lock(writing_);
    if (outcome_.ok()) outcome_ = status;
    if (--working_ == 0 || !status.ok()) drain_.end_now();
  }

  Result<std::optional<Job>> next_job() {
    const std::lock_guard reading(reading_);
    while (true) {
      Budget::Lease room;
      while (!(room = bodies_.take(limits_.body.count() * 2, std::chrono::milliseconds(100)))) {
        if (drain_.begun()) return std::optional<Job>();
      }
      TRY_ASSIGN(const std::optional<Line> line, input_.next(limits_.body));
      if (!line) return std::optional<Job>();
      Job job = read_job(*line);
      room.reset();
      job.request.body_room = bodies_.try_take(job.request.body.capacity());
      const std::lock_guard lock(writing_);
      if (!results_.claim(job.id)) return std::optional(std::move(job));
      ++progress_.earlier;
    }
  }

  Job read_job(const Line& line) {
    Job job{.line = line.number, .request = {.method = "POST"}};
    const auto read = [&](const Field& root) {
      job.custom_id = root["custom_id"].name();
      if (root["method"].present() && root["method"].text() != "POST") root["method"].refuse_value("use POST");
      job.request.path = root["url"].name();
      if (!job.request.path.starts_with("/v1/")) root["url"].refuse_value("use a route such as /v1/chat/completions");
      if (root["body"].required()["stream"].is_set()) root["body"]["stream"].refuse("must be false in a batch");
      job.request.body = root["body"].json();
    };
    Status status = Bytes(line.size) > limits_.body
                        ? bad_usage("it is over the limit of {} bytes", limits_.body.count())
                        : service_.preprocessor().run([&] { return read_json(line.text, 0, read); });
    const uint32_t repeats = seen_[hash_of(job.custom_id.empty() ? line.text : job.custom_id)]++;
    if (status.ok() && repeats > 0) status = bad_usage("an earlier line has the same custom_id; give each its own");
    if (!status.ok()) job.fault = Failure::from(status.error());
    job.id = hash_of(fmt::format("{} {} {}", service_.plan().models.front().file.name, repeats, hash_of(line.text)));
    return job;
  }

  // What the end of the run cuts short is left for the next, and so is a request that found no memory for its reply.
  Status answer(Job& job) {
    const Service::Answer answer = job.fault ? *job.fault : service_.route_body(job.request);
    const std::lock_guard lock(writing_);
    if (const auto* response = std::get_if<HttpResponse>(&answer)) {
      TRY(results_.add(job.id, job.custom_id, *response));
      ++progress_.answered;
    } else if (Failure failure = std::get<Failure>(answer); failure.kind != Failure::Kind::kBusy && !drain_.begun()) {
      failure.message = fmt::format("line {}: {}", job.line, failure.message);
      TRY(results_.add(job.id, job.custom_id, failure));
      ++progress_.failed;
    }
    progress_.reply_tokens = service_.activity().reply_tokens;
    show_(progress_);
    return {};
  }

  Service& service_;
  const Limits& limits_ = service_.plan().limits;
  Drain& drain_;
  Budget bodies_{limits_.http().bodies.count()};

  std::mutex reading_;
  LineReader input_;
  std::unordered_map<uint64_t, uint32_t> seen_;  // how many lines have had each custom_id

  std::mutex writing_;
  Results& results_;
  FunctionRef<void(const BatchProgress&)> show_;
  BatchProgress progress_;
  Status outcome_;
  std::atomic<uint32_t> working_ = 1;
};

// Shows each line to `visit`.
Status read_lines(LineReader reader, Bytes most, FunctionRef<void(const Line&)> visit) {
  while (true) {
    TRY_ASSIGN(const std::optional<Line> line, reader.next(most));
    if (!line) return {};
    visit(*line);
  }
}

}  // namespace

Result<BatchSurvey> survey_batch(const BatchFiles& files) {
  BatchSurvey survey;
  uint64_t tokens = 0, results = 0;
  TRY_ASSIGN(LineReader input, LineReader::open(files.input));
  TRY(read_lines(std::move(input), kLongestSurveyed, [&](const Line& line) {
    ++survey.requests;
    tokens = std::max(tokens, most_tokens(line));
  }));
  if (survey.requests == 0) return bad_usage("{} holds no request; write one JSON object on each line", files.input);
  if (Result<LineReader> output = LineReader::open(files.output); output.ok())
    TRY(read_lines(*std::move(output), Bytes(), [&](const Line&) { ++results; }));
  if (tokens < UINT32_MAX) survey.context = tokens;
  survey.heap = kHeapPerLine * (survey.requests + results);
  return survey;
}

Result<BatchProgress> run_batch(const BatchFiles& files, ServerPlan plan, Host host, const std::atomic<bool>& stop,
                                FunctionRef<void(const BatchProgress&)> show) {
  TRY_ASSIGN(LineReader input, LineReader::open(files.input));
  TRY_ASSIGN(const std::unique_ptr<Results> results, Results::open(files.output));
  const Log unwritten;
  Drain drain(stop, {}, unwritten);
  Service service({}, std::move(plan), std::move(host), drain, unwritten, {});
  TRY(service.start());
  return Batch(service, drain, std::move(input), *results, show).run();
}

}  // namespace plimsoll::server

#include "reason/rounds.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <ranges>

#include "base/errors.h"
#include "reason/answer.h"
#include "reason/guards.h"
#include "reason/problem.h"
#include "reason/trace_text.h"

namespace plimsoll {

std::vector<uint32_t> draw_tails(uint64_t seed, uint32_t trace_number, uint32_t parallel, uint32_t count) {
  // The standard fixes these two bit for bit, but not its shuffles and distributions.
  std::seed_seq seeds{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32), trace_number};
  std::mt19937_64 random(seeds);
  std::vector<uint32_t> all(parallel);
  std::iota(all.begin(), all.end(), 0);
  for (uint32_t i = 0; i < count; ++i) std::swap(all[i], all[i + random() % (parallel - i)]);
  // In order, so that traces which drew the same first tails compute them once.
  std::sort(all.begin(), all.begin() + count);
  return {all.begin(), all.begin() + count};
}

const Trace& deciding_trace(const ReasonResult& result) {
  if (result.aggregation) return *result.aggregation;
  const std::optional<Majority> majority = find_majority(result.rounds.back());
  CHECK(majority.has_value());
  return result.rounds.back()[majority->trace];
}

Bytes Rounds::heap_bytes(const Problem& problem) {
  const ReasonSettings& settings = problem.settings();
  const Bytes trace = Bytes(sizeof(Trace) + 2 * kLongestAnswer + 256) +
                      Bytes(sizeof(Token)) * (uint64_t{settings.chunk_tokens} + *settings.subsample);
  // One text is read at a time, and a string that doubles holds three times its length for a moment.
  return trace * (settings.rounds * settings.parallel + 1) + longest_trace_text(settings) * 3;
}

Rounds::Rounds(Engine& engine, Problem problem, ReasonRequest request, const MemoryDecision& memory)
    : engine_(engine), problem_(std::move(problem)), request_(std::move(request)), result_{.memory = memory} {
  begin_round();
}

void Rounds::begin_round() {
  progress_ = {.round = progress_.round, .tokens = progress_.tokens};
  progress_.traces = aggregating() ? 1 : problem_.settings().parallel;
  submitted_ = 0;
  round_clock_ = {};
  if (aggregating()) {
    result_.aggregation.emplace();
  } else {
    result_.rounds.emplace_back(progress_.traces);
  }
}

// False if it was the last.
bool Rounds::end_round() {
  if (aggregating()) return false;
  result_.round_seconds.push_back(round_clock_.seconds());
  if (progress_.round + 1 == problem_.settings().rounds && find_majority(result_.rounds.back())) return false;
  ++progress_.round;
  begin_round();
  return true;
}

bool Rounds::advance() {
  if (error_ || result_.cancelled) {
    cancel_running();
    return false;
  }
  if (progress_.traces_done == progress_.traces && !end_round()) return false;
  // A trace starts as soon as another ends, so a wave never waits for its slowest.
  for (; submitted_ < progress_.traces && running_.size() < result_.memory.width; ++submitted_) {
    if (const Status status = submit(submitted_); !status.ok()) {
      error_ = status.error();
      return advance();
    }
  }
  if (request_.on_progress) request_.on_progress(progress_);
  return true;
}

Status Rounds::submit(uint32_t index) {
  const ReasonSettings& settings = problem_.settings();
  Request request{
      .max_tokens = settings.chunk_tokens, .sampling = request_.sampling, .ignore_eos = request_.ignore_eos};
  // The traces need the stream to tell them apart, so the caller's goes into the seed.
  Sampling& sampling = request.sampling;
  sampling.seed ^= uint64_t{sampling.stream} << 32;
  sampling.stream = progress_.round * settings.parallel + index;
  if (progress_.round == 0) {
    request.prompt = problem_.parts().bare;
  } else {
    trace(index).tails = draw_tails(sampling.seed, sampling.stream, settings.parallel, *settings.subsample);
    request.prompt = aggregation_prompt(problem_, result_.rounds[progress_.round - 1], trace(index).tails);
  }
  request.on_token = [this, text = Bytes()](const ReplyToken& token) mutable {
    ++progress_.round_tokens;
    ++progress_.tokens;
    text += Bytes(token.bytes.size());
    return text <= longest_trace_text(problem_.settings());
  };
  if (request_.keep_going) request.keep_going = [this](uint32_t) { return request_.keep_going(); };
  TRY_ASSIGN(const RequestId id, engine_.submit(std::move(request), [this, index](Result<Reply> reply) {
    record(index, std::move(reply));
  }));
  running_[index] = id;
  return {};
}

void Rounds::record(uint32_t index, Result<Reply> reply) {
  running_.erase(index);
  ++progress_.traces_done;
  if (!reply.ok()) {
    error_ = reply.error();
    return;
  }
  Trace& done = trace(index);
  done.tokens = std::move(reply->tokens);
  done.finish = reply->finish == Finish::kStopString ? Finish::kLength : reply->finish;
  done.prompt_tokens = reply->prompt_tokens;
  done.cached_tokens = reply->cached_tokens;
  done.answer = extract_answer(text_of(problem_, done).reply, done.finish != Finish::kEndOfTurn);
  if (done.finish == Finish::kCancelled) {
    result_.cancelled = true;
  } else if (request_.on_trace) {
    request_.on_trace(progress_.round, index, done);
  }
}

void Rounds::cancel_running() {
  while (!running_.empty()) engine_.cancel(running_.begin()->second);
}

void Rounds::settle_answer() {
  if (result_.aggregation && !result_.cancelled) {
    const Trace& last = *result_.aggregation;
    result_.answer = last.answer ? *last.answer : text_of(problem_, last).reply;
    return;
  }
  for (const std::vector<Trace>& round : std::views::reverse(result_.rounds)) {
    const std::optional<Majority> majority = find_majority(round);
    if (!majority) continue;
    result_.answer = round[majority->trace].answer.value_or("");
    result_.votes = majority->votes;
    return;
  }
}

Result<ReasonResult> Rounds::take_result() {
  if (error_) return *error_;
  settle_answer();
  result_.tokens = progress_.tokens;
  return std::move(result_);
}

Result<ReasonResult> reason(Engine& engine, const Problem& problem, ReasonRequest request) {
  TRY_ASSIGN(const MemoryDecision memory, guard_loaded(engine.plan(), problem));
  Rounds rounds(engine, problem, std::move(request), memory);
  while (rounds.advance()) engine.step();
  return rounds.take_result();
}

}  // namespace plimsoll

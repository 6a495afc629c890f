#include "server/reasoner.h"

#include "reason/trace_text.h"

namespace plimsoll::server {

Reasoner::Reasoner(Engine& engine, std::shared_ptr<Generation> generation, Request request)
    : generation_(std::move(generation)),
      request_(std::move(request)),
      rounds_(engine, generation_->problem->problem, reason_request(), generation_->problem->memory) {}

ReasonRequest Reasoner::reason_request() {
  const auto publish = [this](const ReasonProgress& progress) {
    ServedProblem& served = *generation_->problem;
    served.round = progress.round;
    served.traces_done = progress.traces_done;
    served.tokens = progress.tokens;
    generation_->reply_tokens = static_cast<uint32_t>(progress.tokens);
  };
  const auto keep_going = [this] {
    return request_.keep_going(generation_->reply_tokens > 0 ? generation_->prompt_tokens : 0);
  };
  return {.sampling = request_.sampling,
          .ignore_eos = request_.ignore_eos,
          .on_progress = publish,
          .keep_going = keep_going};
}

std::optional<Result<Reply>> Reasoner::advance() {
  if (rounds_.advance()) return std::nullopt;
  Result<ReasonResult> result = rounds_.take_result();
  if (!result.ok()) return result.error();
  if (result->cancelled) return Reply{.finish = Finish::kCancelled};
  generation_->problem->result = *std::move(result);
  return reply_from(generation_->problem->result);
}

Reply Reasoner::reply_from(const ReasonResult& result) {
  const Trace& deciding = deciding_trace(result);
  Reply reply{.finish = deciding.finish,
              .cached_tokens = result.rounds[0][0].cached_tokens,
              .decode_seconds = stopwatch_.seconds()};
  replay(generation_->problem->problem, deciding, [&](const ReplyToken& token) {
    if (!request_.on_token(token)) reply.finish = Finish::kStopString;
    return reply.finish != Finish::kStopString;
  });
  generation_->reply_tokens = static_cast<uint32_t>(result.tokens);
  generation_->unshown_tokens = static_cast<uint32_t>(result.tokens - deciding.tokens.size());
  return reply;
}

}  // namespace plimsoll::server

#include "engine/job.h"

#include <algorithm>

#include "engine/sampler.h"

namespace plimsoll {

Job::Job(RequestId request_id, Request request, uint32_t max_tokens, Done on_done, PagePool& pages)
    : id(request_id),
      context(pages, Holder::kRequest),
      request_(std::move(request)),
      max_tokens_(max_tokens),
      on_done_(std::move(on_done)),
      reply_{.prompt_tokens = static_cast<uint32_t>(request_.prompt.size())},
      text_(request_.stop) {}

void Job::start(PageTable known) {
  running = true;
  context = std::move(known);
  if (started_) return;
  started_ = Clock::now();
  reply_.cached_tokens = context.rows();
}

void Job::choose(std::span<const float> logits, std::span<std::byte> scratch) {
  const Token token = sample(logits, request_.sampling, tokens(), prompt_tokens(), scratch);
  chosen_ = {token, log_probability(logits, token)};
}

void Job::take_token(const Tokenizer& tokenizer) {
  const auto choice = std::exchange(chosen_, std::nullopt);
  if (!choice || !started_ || ended()) return;
  const auto [token, logprob] = *choice;
  const bool first = !has_replied();
  const double seconds = std::chrono::duration<double>(Clock::now() - *started_).count();
  if (first) reply_.prefill_seconds = seconds;
  reply_.decode_seconds = seconds - reply_.prefill_seconds;
  request_.prompt.push_back(token);
  reply_.logprobs.push_back(logprob);

  if (tokenizer.ends_reply(token) && !request_.ignore_eos) {
    finish_ = Finish::kEndOfTurn;
    return;
  }
  std::string_view piece = tokenizer.piece(token);
  if (first && !request_.continues_text && tokenizer.adds_space_prefix() && piece.starts_with(' '))
    piece.remove_prefix(1);
  emit(text_.add(piece));
  if (text_.stopped()) {
    finish_ = Finish::kStopString;
  } else if (reply_.logprobs.size() == max_tokens_) {
    finish_ = Finish::kLength;
  }
}

bool Job::poll(uint32_t rows_done) {
  if (!ended() && request_.keep_going && !request_.keep_going(std::min(rows_done, prompt_tokens()))) cancel();
  return !ended();
}

void Job::emit(std::string_view text) {
  reply_.text += text;
  if (!text.empty() && request_.on_text) request_.on_text(text);
}

void Job::deliver() {
  if (error_) return on_done_(*std::move(error_));
  emit(text_.finish());
  reply_.finish = finish_.value_or(Finish::kCancelled);
  reply_.tokens.assign(tokens().begin() + prompt_tokens(), tokens().end());
  on_done_(std::move(reply_));
}

}  // namespace plimsoll

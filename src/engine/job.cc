#include "engine/job.h"

#include <algorithm>
#include <utility>

#include "engine/sampler.h"

namespace plimsoll {

Job::Job(RequestId request_id, Request request, uint32_t max_tokens, Done on_done, PagePool& pages)
    : id(request_id),
      context(pages, Holder::kRequest),
      request_(std::move(request)),
      max_tokens_(max_tokens),
      on_done_(std::move(on_done)),
      reply_{.prompt_tokens = static_cast<uint32_t>(request_.prompt.size())},
      text_(request_.stop) {
  if (request_.reasoning_budget) limiter_.emplace(*std::move(request_.reasoning_budget));
  if (!pages.stateful()) return;
  boundaries_.push_back(prompt_tokens());
  std::ranges::copy(request_.boundaries, std::back_inserter(boundaries_));
  for (const uint32_t rows : boundaries_) add_snapshot_point(rows);
}

void Job::add_snapshot_point(uint32_t rows) {
  const auto place = std::ranges::lower_bound(snapshot_points_, rows);
  if (place == snapshot_points_.end() || *place != rows) snapshot_points_.insert(place, rows);
}

bool Job::is_at_snapshot_point() const { return std::ranges::binary_search(snapshot_points_, context.rows()); }

uint32_t Job::rows_to_next_snapshot() const {
  const auto next = std::ranges::upper_bound(snapshot_points_, context.rows());
  return (next == snapshot_points_.end() ? static_cast<uint32_t>(tokens().size()) : *next) - context.rows();
}

void Job::start(PageTable known) {
  running = true;
  context = std::move(known);
  if (std::exchange(has_run_, true)) return;
  start_clock();
  reply_.cached_tokens = context.rows();
  if (request_.grammar) matcher_ = std::make_unique<Matcher>(*request_.grammar);
}

void Job::choose(std::span<const float> logits, std::span<std::byte> scratch) {
  if (!all_finite(logits)) {
    chosen_ = Choice{.finite = false};
    return;
  }
  const auto allowed = [&](Token token) { return !matcher_ || matcher_->allows(token); };
  Choice choice{.top_count = std::min<size_t>(request_.top_logprobs, logits.size())};
  if (limiter_) choice.token = limiter_->forced();
  if (!choice.token || !allowed(*choice.token)) {
    choice.token =
        sample_allowed(logits, request_.sampling, tokens(), prompt_tokens(), scratch, allowed, request_.logit_bias);
  }
  if (choice.token) choice.logprob = log_probability(logits, *choice.token, {choice.top.data(), choice.top_count});
  chosen_ = choice;
}

void Job::take_token(const Tokenizer& tokenizer) {
  const auto choice = std::exchange(chosen_, std::nullopt);
  if (!choice || !started_ || ended()) return;
  if (!choice->finite) return poison();
  const bool first = !has_replied();
  const double seconds = std::chrono::duration<double>(Clock::now() - *started_).count();
  if (first) reply_.prefill_seconds = seconds;
  reply_.decode_seconds = seconds - reply_.prefill_seconds;
  if (!choice->token || max_tokens_ == 0) {
    finish_ = Finish::kLength;
    return;
  }
  const Token token = *choice->token;
  request_.prompt.push_back(token);
  reply_.logprobs.push_back(choice->logprob);

  const bool ends_turn =
      (tokenizer.ends_reply(token) && !request_.ignore_eos) || std::ranges::count(request_.stop_tokens, token) > 0;
  std::string_view piece = ends_turn ? std::string_view() : tokenizer.piece(token);
  if (first && !request_.continues_text && tokenizer.adds_space_prefix() && piece.starts_with(' '))
    piece.remove_prefix(1);
  if (matcher_) matcher_->advance(token);
  const bool is_control = tokenizer.piece(token).empty();
  if (limiter_) limiter_->add(token, is_control ? tokenizer.spelling(token) : piece);
  const bool goes_on =
      !request_.on_token || request_.on_token({token, piece, choice->logprob, {choice->top.data(), choice->top_count}});
  emit(is_control && request_.stops_on_control_tokens ? text_.add_unseen(tokenizer.spelling(token)) : text_.add(piece));
  if (ends_turn) {
    finish_ = Finish::kEndOfTurn;
  } else if (text_.stopped() || !goes_on) {
    finish_ = Finish::kStopString;
  } else if (reply_.logprobs.size() == max_tokens_) {
    finish_ = Finish::kLength;
  }
}

void Job::score_prompt(uint32_t index, std::span<const float> logits, const Tokenizer& tokenizer) {
  if (reuses_prefix() || index != scored_ || ended()) return;
  if (!all_finite(logits)) return poison();
  std::array<TokenLogprob, kMostTopLogprobs> room;
  const std::span top(room.data(), std::min<size_t>(request_.top_logprobs, logits.size()));
  const Token token = tokens()[scored_++];
  request_.on_prompt_token({token, tokenizer.piece(token), log_probability(logits, token, top), top});
}

void Job::poison() {
  poisoned_ = true;
  fail(not_finite());
}

Token Job::guess(std::span<const float> logits, std::span<const Token> drafts, std::span<std::byte> scratch) {
  if (!all_finite(logits)) return 0;
  std::vector<Token>& history = request_.prompt;
  history.insert(history.end(), drafts.begin(), drafts.end());
  const Token token = sample(logits, request_.sampling, history, prompt_tokens(), scratch, request_.logit_bias);
  history.resize(history.size() - drafts.size());
  return token;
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

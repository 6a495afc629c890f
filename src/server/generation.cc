#include "server/generation.h"

#include <cmath>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "server/failure.h"
#include "server/limits.h"

namespace plimsoll::server {
namespace {

constexpr size_t kLongestDelta = 4096;
constexpr size_t kFewestScoreRows = 64;
constexpr Bytes kTextStep = KiB(4);
// Longer than a client may lag, so that one which has only just stalled cannot fail another's reply.
constexpr std::chrono::milliseconds kPatienceForRoom(1500);

}  // namespace

Generation::Generation(uint64_t request_number, Request request, std::optional<ReplyParser> parser, uint32_t scores,
                       bool scores_prompt)
    : number(request_number),
      prompt_tokens(static_cast<uint32_t>(request.prompt.size())),
      request_(std::move(request)),
      parser_(std::move(parser)),
      max_tokens_(*request_.max_tokens),
      scores_(scores),
      scored_prompt_tokens_(scores_prompt && scores > 0 ? prompt_tokens : 0) {}

Request Generation::start(Budget& replies, std::function<bool()> server_goes_on) {
  replies_ = &replies;
  if (scored_prompt_tokens_ > 0) {
    request_.on_prompt_token = [this](const ReplyToken& token) { attempt([&] { add_scores(token); }); };
    request_.on_prompt_token({.token = request_.prompt.front(), .logprob = NAN});
  }
  request_.on_token = [this](const ReplyToken& token) { return take_token(token); };
  if (!parser_) {
    request_.on_text = [this](std::string_view text) { attempt([&] { record({{.text = std::string(text)}}); }); };
  }
  request_.keep_going = [this, goes_on = std::move(server_goes_on)](uint32_t done) {
    prompt_tokens_done = done;
    return !abandoned && !out_of_room_ && goes_on();
  };
  return std::move(request_);
}

// Lack of memory here ends this request alone, and does not unwind the engine's step.
void Generation::attempt(FunctionRef<void()> work) try {
  if (!out_of_room_) work();
} catch (const std::bad_alloc&) {
  out_of_room_ = true;
}

Budget::Lease Generation::take_room(Bytes heap) {
  Budget::Lease room = replies_->take(heap.count(), kPatienceForRoom);
  if (!room) throw std::bad_alloc();
  return room;
}

bool Generation::take_token(const ReplyToken& token) {
  prompt_tokens_done = prompt_tokens;
  ++reply_tokens;
  attempt([&] {
    if (scores_ > 0) add_scores(token);
    if (parser_) record(parser_->add(token));
  });
  return !out_of_room_ && !full() && !(parser_ && parser_->stop_string());
}

void Generation::add_scores(const ReplyToken& token) {
  if (!score_block_ || score_block_->entries.size() == score_block_->entries.capacity()) grow_scores();
  const std::lock_guard lock(mutex_);
  std::vector<TokenLogprob>& entries = score_block_->entries;
  entries.push_back({token.token, token.logprob});
  for (size_t i = 0; i + 1 < scores_; ++i) {
    entries.push_back(i < token.top.size() ? token.top[i] : TokenLogprob{.token = -1});
  }
}

// The sizes go by halves from the most, so that the last two blocks together are only half as large again.
void Generation::grow_scores() {
  const size_t needed = score_block_ ? score_block_->entries.size() / scores_ + 1 : kFewestScoreRows;
  size_t rows = std::max<size_t>(needed, size_t{scored_prompt_tokens_} + max_tokens_);
  while (rows / 2 >= needed) rows /= 2;
  const size_t capacity = rows * scores_;
  auto block = std::make_shared<ScoreBlock>(take_room(Bytes(sizeof(TokenLogprob) * capacity)));
  block->entries.reserve(capacity);
  if (score_block_) block->entries.assign(score_block_->entries.begin(), score_block_->entries.end());
  const std::lock_guard lock(mutex_);
  score_block_ = std::move(block);
}

Generation::Scores Generation::scores_so_far() const {
  return score_block_ ? Scores{score_block_, score_block_->entries} : Scores();
}

Generation::Scores Generation::scores() {
  const std::lock_guard lock(mutex_);
  return scores_so_far();
}

bool Generation::full() const { return text_ > Limits::reply_text(max_tokens_); }

void Generation::record(const std::vector<ReplyEvent>& events) {
  if (events.empty()) return;
  Bytes most = text_;
  for (const ReplyEvent& event : events) most += Bytes(sizeof(Part) + event.text.size());
  if (most > text_with_room_) {
    const Bytes more = (most - text_with_room_).rounded_up(kTextStep.count());
    Budget::join(text_room_, take_room(Limits::text_heap(more)));
    text_with_room_ += more;
  }
  const std::lock_guard lock(mutex_);
  for (const ReplyEvent& event : events) {
    using enum ReplyEvent::Kind;
    if (event.kind == kCallStart) open_part(Part::Kind::kCall, event.text);
    if (event.kind == kArguments) append(Part::Kind::kCall, event.text);
    if (event.kind == kCallEnd) transcript_.parts.back().whole = true;
    if (event.kind == kReasoning) append(Part::Kind::kReasoning, event.text);
    if (event.kind == kAnswer) append(Part::Kind::kAnswer, event.text);
  }
  changed_.notify_all();
}

void Generation::append(Part::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (transcript_.parts.empty() || transcript_.parts.back().kind != kind) open_part(kind, "");
  transcript_.parts.back().text += text;
  transcript_.parts.back().tokens_end = reply_tokens;
  text_ += Bytes(text.size());
}

void Generation::open_part(Part::Kind kind, std::string_view name) {
  transcript_.parts.push_back({kind, static_cast<uint32_t>(transcript_.parts.size()), std::string(name)});
  text_ += Bytes(sizeof(Part) + name.size());
}

const Outcome& Generation::settle(const Result<Reply>& reply) {
  Outcome& outcome = transcript_.outcome;
  outcome.reply_tokens = reply_tokens;
  if (!reply.ok()) {
    outcome.error = reply.error();
    return outcome;
  }
  if (parser_) {
    attempt([&] { record(parser_->finish()); });
    outcome.stop_string = parser_->stop_string();
    outcome.calls = parser_->calls();
    outcome.reasoning_tokens = parser_->reasoning_tokens() + unshown_tokens;
  }
  outcome.finish = full() ? Finish::kLength : reply->finish;
  outcome.cached_tokens = reply->cached_tokens;
  outcome.prefill_seconds = reply->prefill_seconds;
  outcome.decode_seconds = reply->decode_seconds;
  if (outcome.finish == Finish::kCancelled) outcome.error = shutting_down();
  if (out_of_room_) outcome.error = {ErrorKind::kBusy, "the server has no memory for this reply now; try again"};
  return outcome;
}

void Generation::publish() {
  const std::lock_guard lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

Generation::News Generation::next(Cursor& cursor, std::chrono::milliseconds patience) {
  const std::list<Part>& parts = transcript_.parts;
  const auto has_text = [&] { return cursor.part != nullptr && cursor.offset < cursor.part->text.size(); };
  const auto has_part = [&] { return !parts.empty() && cursor.part != &parts.back(); };
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return has_text() || has_part() || ended_; });
  News news{.scores = scores_so_far()};
  if (has_text()) {
    news.text = whole_characters(std::string_view(cursor.part->text).substr(cursor.offset), kLongestDelta);
    cursor.offset += news.text.size();
  } else if (has_part()) {
    news.new_part = &*std::next(parts.begin(), cursor.part == nullptr ? 0 : cursor.part->index + 1);
    cursor = {news.new_part};
  } else {
    news.ended = ended_;
  }
  return news;
}

bool Generation::wait_for_end(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, patience, [&] { return has_ended(); });
}

}  // namespace plimsoll::server

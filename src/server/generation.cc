#include "server/generation.h"

#include "server/json_writer.h"
#include "server/limits.h"

namespace plimsoll::server {
namespace {

constexpr size_t kLongestDelta = 4096;

}  // namespace

Generation::Generation(uint64_t request_number, Request request, std::optional<ReplyParser> parser, uint32_t scores)
    : number(request_number),
      prompt_tokens(static_cast<uint32_t>(request.prompt.size())),
      request_(std::move(request)),
      parser_(std::move(parser)),
      max_tokens_(*request_.max_tokens),
      scores_(scores) {}

Bytes Generation::reply_heap() const {
  return Limits::reply_heap(max_tokens_, scores_) + (problem ? problem->running_heap() : Bytes());
}

Request Generation::start(Budget::Lease reply_heap, std::function<bool()> server_goes_on) {
  const std::lock_guard lock(mutex_);
  reply_heap_ = std::move(reply_heap);
  transcript_.scores.reserve(size_t{max_tokens_} * scores_);
  request_.on_token = [this](const ReplyToken& token) { return take_token(token); };
  if (!parser_) request_.on_text = [this](std::string_view text) { record({{.text = std::string(text)}}); };
  request_.keep_going = [this, goes_on = std::move(server_goes_on)](uint32_t done) {
    prompt_tokens_done = done;
    return !abandoned && goes_on();
  };
  return std::move(request_);
}

bool Generation::take_token(const ReplyToken& token) {
  prompt_tokens_done = prompt_tokens;
  ++reply_tokens;
  if (scores_ > 0) {
    const std::lock_guard lock(mutex_);
    transcript_.scores.push_back({token.token, token.logprob});
    for (size_t i = 0; i + 1 < scores_; ++i) {
      transcript_.scores.push_back(i < token.top.size() ? token.top[i] : TokenLogprob{.token = -1});
    }
  }
  if (parser_) record(parser_->add(token));
  return !full() && !(parser_ && parser_->stop_string());
}

bool Generation::full() const { return text_ > Limits::reply_text(max_tokens_); }

void Generation::record(const std::vector<ReplyEvent>& events) {
  if (events.empty()) return;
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
    record(parser_->finish());
    outcome.stop_string = parser_->stop_string();
    outcome.calls = parser_->calls();
    outcome.reasoning_tokens = parser_->reasoning_tokens() + unshown_tokens;
  }
  outcome.finish = full() ? Finish::kLength : reply->finish;
  outcome.cached_tokens = reply->cached_tokens;
  outcome.prefill_seconds = reply->prefill_seconds;
  outcome.decode_seconds = reply->decode_seconds;
  if (outcome.finish == Finish::kCancelled) outcome.error = {ErrorKind::kCancelled, "the server is shutting down"};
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
  News news{.scores = transcript_.scores};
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
  return changed_.wait_for(lock, patience, [&] { return ended_; });
}

}  // namespace plimsoll::server

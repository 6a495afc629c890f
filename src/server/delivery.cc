#include "server/delivery.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "server/wording.h"

namespace plimsoll::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kDisconnectCheck(100);

double per_second(double tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; }

std::string ending_of(const Outcome& outcome) {
  if (outcome.error)
    return outcome.error->kind == ErrorKind::kCancelled ? "cancelled" : in_flags(outcome.error->message);
  return outcome.finish == Finish::kLength ? "length" : outcome.calls > 0 ? "tool calls" : "stop";
}

}  // namespace

Delivery::Delivery(const HttpRequest& request, std::shared_ptr<void> held, std::vector<Choice> choices, const Log& log)
    : request_(request), log_(log), held_(std::move(held)), choices_(std::move(choices)) {
  const ReplyContext* previous = nullptr;
  for (const auto& [generation, writer] : choices_) {
    writer->context.transcript = &generation->transcript();
    writer->context.previous = std::exchange(previous, &writer->context);
  }
}

Delivery::~Delivery() {
  for (const Choice& choice : choices_) choice.generation->abandoned = true;
  for (const Choice& choice : choices_) {
    while (!choice.generation->wait_for_end(kDisconnectCheck)) continue;
    log(*choice.generation);
  }
}

Status Delivery::wait() {
  for (const Choice& choice : choices_) {
    while (!choice.generation->wait_for_end(kDisconnectCheck)) {
      if (request_.disconnected()) return cancelled();
    }
    if (const std::optional<Error>& error = choice.generation->transcript().outcome.error) return *error;
  }
  return {};
}

void Delivery::write_whole(ByteSink sink) {
  JsonWriter json(sink);
  for (const auto& [generation, writer] : choices_) {
    const Generation::Scores scores = generation->scores();
    writer->scores = scores.so_far;
    writer->whole(json);
  }
  json.flush();
}

void Delivery::stream(ByteSink sink, std::chrono::milliseconds keep_alive) {
  Clock::time_point last_sent = Clock::now();
  const auto send = [&](std::string_view bytes) {
    if (!bytes.empty()) last_sent = Clock::now();
    return sink(bytes);
  };
  JsonWriter json(send);
  for (const Choice& choice : choices_) {
    choice.writer->begin(json);
    Generation::Cursor cursor;
    bool ended = false;
    while (json.flush() && !ended && !request_.disconnected()) {
      const Part* part = cursor.part;
      const Generation::News news = choice.generation->next(cursor, std::min(keep_alive, kDisconnectCheck));
      write_news(json, choice, part, news);
      ended = news.ended;
      if (!ended && json.flush() && Clock::now() - last_sent >= keep_alive) choice.writer->keep_alive(json);
    }
    if (!ended || choice.generation->transcript().outcome.error) return;
  }
}

void Delivery::write_news(JsonWriter& json, const Choice& choice, const Part* part, const Generation::News& news) {
  ReplyWriter& writer = *choice.writer;
  writer.scores = news.scores.so_far;
  const std::optional<Error>& error = choice.generation->transcript().outcome.error;
  if (news.ended && error) return writer.fail(json, Failure::from(*error));
  if (!news.text.empty()) writer.delta(json, *part, news.text);
  if (part != nullptr && (news.new_part != nullptr || news.ended)) writer.close(json, *part);
  if (news.new_part != nullptr) writer.open(json, *news.new_part);
  if (news.ended) writer.end(json);
}

void Delivery::log(const Generation& done) const {
  const Outcome& outcome = done.transcript().outcome;
  std::array<char, 512> line;
  const auto written = fmt::format_to_n(
      line.data(), line.size(),
      "#{} {}: prompt {} tokens, {} cached ({}), {:.1f} tok/s | reply {} tokens, {:.1f} tok/s | {}", done.number,
      request_.path, done.prompt_tokens, outcome.cached_tokens,
      done.relation.empty() ? std::string_view("not started") : done.relation,
      per_second(done.prompt_tokens - outcome.cached_tokens, outcome.prefill_seconds), outcome.reply_tokens,
      per_second(outcome.reply_tokens - 1.0, outcome.decode_seconds), ending_of(outcome));
  log_.write({line.data(), written.out});
}

}  // namespace plimsoll::server

#include "server/ledger.h"

#include <algorithm>

namespace plimsoll::server {

using namespace std::chrono_literals;

void Ledger::begin(std::shared_ptr<Generation> generation) {
  const std::lock_guard lock(mutex_);
  if (unfinished_.empty()) last_end_ = Clock::now();
  unfinished_.push_back(std::move(generation));
}

std::string Ledger::relate(const Generation& generation) {
  const std::lock_guard lock(mutex_);
  return history_.add(generation.number, generation.prompt());
}

void Ledger::end(const std::shared_ptr<Generation>& generation, const Outcome& outcome) {
  const std::lock_guard lock(mutex_);
  add(generation->prompt_tokens_done, outcome);
  unfinished_.remove(generation);
  generation->publish();
}

void Ledger::count(uint32_t prompt_tokens, const Outcome& outcome) {
  const std::lock_guard lock(mutex_);
  add(prompt_tokens, outcome);
}

void Ledger::add(uint32_t prompt_tokens, const Outcome& outcome) {
  const bool cancelled = outcome.error && outcome.error->kind == ErrorKind::kCancelled;
  ++(cancelled ? activity_.cancelled : outcome.error ? activity_.failed : activity_.completed);
  activity_.prompt_tokens += prompt_tokens;
  activity_.cached_tokens += outcome.cached_tokens;
  activity_.reply_tokens += outcome.reply_tokens;
  activity_.prefill_seconds += outcome.prefill_seconds;
  activity_.decode_seconds += outcome.decode_seconds;
  if (outcome.prefill_seconds > 0 && prompt_tokens > outcome.cached_tokens)
    activity_.last_prefill_speed = (prompt_tokens - outcome.cached_tokens) / outcome.prefill_seconds;
  last_end_ = Clock::now();
}

Activity Ledger::activity() const {
  const std::lock_guard lock(mutex_);
  Activity activity = activity_;
  for (const std::shared_ptr<Generation>& one : unfinished_) {
    activity.requests.push_back({one->number, one->prompt_tokens, one->prompt_tokens_done, one->reply_tokens});
  }
  return activity;
}

// The longer nothing has ended, the longer it is likely to take yet.
std::chrono::seconds Ledger::time_between_replies() const {
  const std::lock_guard lock(mutex_);
  if (unfinished_.empty()) return 1s;
  return std::clamp(std::chrono::ceil<std::chrono::seconds>(Clock::now() - last_end_), 1s, 60s);
}

}  // namespace plimsoll::server

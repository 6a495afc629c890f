#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <optional>

#include "engine/disk_fetch.h"
#include "engine/prompt_lookup.h"
#include "engine/reasoning_limiter.h"
#include "plimsoll/engine.h"
#include "store/prefix_cache.h"
#include "text/grammar/matcher.h"
#include "text/reply_text.h"
#include "text/tokenizer.h"

namespace plimsoll {

// A request from its submission to its reply.
class Job {
 public:
  using Done = std::function<void(Result<Reply>)>;

  Job(RequestId request_id, Request request, uint32_t max_tokens, Done on_done, PagePool& pages);

  // The prompt, and the reply so far.
  std::span<const Token> tokens() const { return request_.prompt; }
  std::span<const Token> pending() const { return tokens().subspan(context.rows()); }
  uint32_t prompt_tokens() const { return reply_.prompt_tokens; }
  bool has_replied() const { return tokens().size() > prompt_tokens(); }
  // The most rows that it can come to hold. The last token of a reply is never fed.
  uint32_t most_rows() const { return prompt_tokens() + std::max(max_tokens_, 1U) - 1; }
  // The rows that the caller's own sequences must leave it. Without a max_tokens, its reply ends where they begin.
  uint32_t promised_rows() const { return request_.max_tokens ? most_rows() : static_cast<uint32_t>(tokens().size()); }
  // Rows that were computed before would not give the scores that it still owes its caller.
  bool reuses_prefix() const { return !request_.on_prompt_token || scored_ == prompt_tokens(); }

  // A stateful model's steps end at these numbers of rows, in ascending order, and leave a snapshot there.
  std::span<const uint32_t> snapshot_points() const { return snapshot_points_; }
  void add_snapshot_point(uint32_t rows);
  bool is_at_snapshot_point() const;
  // The pending tokens that one step may take.
  uint32_t rows_to_next_snapshot() const;
  // The snapshot points that are worth keeping for its next turn, the least first: the prompt's end, then the caller's.
  std::span<const uint32_t> boundaries() const { return boundaries_; }

  // For work before start(), such as reading its rows from disk.
  void start_clock() { started_ = started_.value_or(Clock::now()); }
  // Takes over rows that were computed before.
  void start(PageTable known);
  // Samples the next token, without using the heap. take_token() then adds it, or ends the reply as too long
  // if the grammar allows none. The pair may be called any number of times after one step.
  void choose(std::span<const float> logits, std::span<std::byte> scratch);
  void take_token(const Tokenizer& tokenizer);
  // After a step that failed.
  void forget_choice() { chosen_.reset(); }
  // Tells the caller of the prompt's token at `index`, unless it was told before.
  void score_prompt(uint32_t index, std::span<const float> logits, const Tokenizer& tokenizer);
  // What choose() would take from these logits, were `drafts` the reply's next tokens. It uses the same random draw,
  // so a draft layer that is close to the model agrees with it when sampling too.
  Token guess(std::span<const float> logits, std::span<const Token> drafts, std::span<std::byte> scratch);
  // Asks the caller whether to go on, and cancels if not.
  bool poll(uint32_t rows_done);
  void cancel() { finish_ = finish_.value_or(Finish::kCancelled); }
  void run_out_of_context() { finish_ = finish_.value_or(Finish::kLength); }
  void fail(Error error) { error_ = std::move(error); }

  bool can_step() const { return running && !fetch && !span_progress; }
  bool steps_alone() const { return context.rows() < alone_until; }
  bool has_chosen() const { return chosen_.has_value(); }
  bool ended() const { return finish_ || error_; }
  // Its rows led to logits that are not finite, and are not worth keeping.
  bool is_poisoned() const { return poisoned_; }
  void deliver();

  RequestId id;
  bool running = false;
  uint32_t alone_until = 0;               // the end of a shared step that failed, perhaps for another job's sake
  PageTable context;                      // empty unless it is running
  std::vector<float> draft_state;         // the trunk's state at its last row, while drafting
  PromptLookup lookup;                    // follows its tokens while it may draft
  SavedLogits prompt_logits;              // held during the step that ends the prompt
  std::unique_ptr<DiskFetch> fetch;       // while it has a place, and waits for what the disk has
  std::optional<uint32_t> span_progress;  // while a span computes its next rows: for how many of them that counts
  // While it has the oldest prompt: how many more rows younger prompts have had, and whether replies took a whole step.
  uint32_t rows_owed = 0;
  bool starved = false;

 private:
  using Clock = std::chrono::steady_clock;
  struct Choice {
    std::optional<Token> token;
    double logprob = 0;
    std::array<TokenLogprob, kMostTopLogprobs> top;
    size_t top_count = 0;
    bool finite = true;
  };

  void poison();
  void emit(std::string_view text);

  Request request_;
  uint32_t max_tokens_;
  Done on_done_;
  std::vector<uint32_t> snapshot_points_, boundaries_;
  Reply reply_;
  ReplyText text_;
  std::unique_ptr<Matcher> matcher_;  // if there is a grammar, from the start of work
  std::optional<ReasoningLimiter> limiter_;
  uint32_t scored_ = 1;  // of the prompt's tokens; the first has no score
  std::optional<Choice> chosen_;
  std::optional<Finish> finish_;
  std::optional<Error> error_;
  std::optional<Clock::time_point> started_;
  bool has_run_ = false;
  bool poisoned_ = false;
};

}  // namespace plimsoll

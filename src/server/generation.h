#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/function_ref.h"
#include "plimsoll/reply_parser.h"
#include "server/budget.h"
#include "server/served_problem.h"
#include "server/transcript.h"

namespace plimsoll::server {

// One request between the engine's thread, which adds to its transcript, and its connection, which
// follows at the client's pace.
class Generation {
 public:
  // Log-probabilities, and the room for them. A block never moves: a full one is copied into one twice as large.
  struct ScoreBlock {
    Budget::Lease room;
    std::vector<TokenLogprob> entries;
  };
  struct Scores {
    std::shared_ptr<const ScoreBlock> block;
    std::span<const TokenLogprob> so_far;
  };
  // How far the connection has read.
  struct Cursor {
    const Part* part = nullptr;
    size_t offset = 0;
  };
  // What comes next: a new part, or more of the cursor's, or the end. None of them if the wait timed out.
  struct News {
    const Part* new_part = nullptr;  // all before it are final
    std::string text;
    Scores scores;
    bool ended = false;
  };

  // With no parser, all of the reply is the answer. `scores` is 0, or 1 more than request.top_logprobs.
  Generation(uint64_t request_number, Request request, std::optional<ReplyParser> parser, uint32_t scores,
             bool scores_prompt);

  // For the engine's thread. The request's callbacks refer to this object.
  std::span<const Token> prompt() const { return request_.prompt; }
  // The reply takes its room from `replies` as it is written.
  Request start(Budget& replies, std::function<bool()> server_goes_on);
  const Outcome& settle(const Result<Reply>& reply);
  void publish();

  // For the connection's thread.
  News next(Cursor& cursor, std::chrono::milliseconds patience);
  bool has_ended() const { return ended_; }  // for any thread
  bool wait_for_end(std::chrono::milliseconds patience);
  Scores scores();
  // What has been announced as final may be read without a lock.
  const Transcript& transcript() const { return transcript_; }

  const uint64_t number;
  const uint32_t prompt_tokens;
  std::atomic<uint32_t> prompt_tokens_done = 0, reply_tokens = 0;
  std::atomic<bool> abandoned = false;
  std::string relation;  // to earlier prompts; set before it starts
  Budget::Lease queue_heap;
  std::weak_ptr<Generation> after;  // another reply to the same request, whose place it takes
  // For Markovian RSA. The tokens of the traces that are not shown count as reasoning.
  uint32_t unshown_tokens = 0;
  Budget::Lease traces_room;
  std::unique_ptr<ServedProblem> problem;

 private:
  bool take_token(const ReplyToken& token);
  void add_scores(const ReplyToken& token);
  void grow_scores();
  Scores scores_so_far() const;
  void record(const std::vector<ReplyEvent>& events);
  void append(Part::Kind kind, std::string_view text);
  void open_part(Part::Kind kind, std::string_view name);
  bool full() const;
  Budget::Lease take_room(Bytes heap);
  void attempt(FunctionRef<void()> work);

  Budget* replies_ = nullptr;
  Budget::Lease text_room_;
  Request request_;
  std::optional<ReplyParser> parser_;
  const uint32_t max_tokens_, scores_, scored_prompt_tokens_;
  Bytes text_, text_with_room_;
  bool out_of_room_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  Transcript transcript_;
  std::shared_ptr<ScoreBlock> score_block_;
  std::atomic<bool> ended_ = false;
};

}  // namespace plimsoll::server

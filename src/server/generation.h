#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "server/budget.h"
#include "server/served_problem.h"
#include "server/transcript.h"
#include "text/chat/reply_parser.h"

namespace plimsoll::server {

// One request between the engine's thread, which adds to its transcript and never waits, and its connection, which
// follows at the client's pace.
class Generation {
 public:
  // How far the connection has read.
  struct Cursor {
    const Part* part = nullptr;
    size_t offset = 0;
  };
  // What comes next: a new part, or more of the cursor's, or the end. None of them if the wait timed out.
  struct News {
    const Part* new_part = nullptr;  // all before it are final
    std::string text;
    std::span<const TokenLogprob> scores;  // all so far
    bool ended = false;
  };

  // With no parser, all of the reply is the answer. `scores` is 0, or 1 more than request.top_logprobs.
  Generation(uint64_t request_number, Request request, std::optional<ReplyParser> parser, uint32_t scores);

  // For the engine's thread. The request's callbacks refer to this object.
  Bytes reply_heap() const;
  std::span<const Token> prompt() const { return request_.prompt; }
  Request start(Budget::Lease reply_heap, std::function<bool()> server_goes_on);
  const Outcome& settle(const Result<Reply>& reply);
  void publish();

  // For the connection's thread.
  News next(Cursor& cursor, std::chrono::milliseconds patience);
  bool wait_for_end(std::chrono::milliseconds patience);
  // What has been announced as final may be read without a lock.
  const Transcript& transcript() const { return transcript_; }

  const uint64_t number;
  const uint32_t prompt_tokens;
  std::atomic<uint32_t> prompt_tokens_done = 0, reply_tokens = 0;
  std::atomic<bool> abandoned = false;
  std::string relation;  // to earlier prompts; set before it starts
  Budget::Lease place, queue_heap;
  // For Markovian RSA. The tokens of the traces that are not shown count as reasoning.
  uint32_t unshown_tokens = 0;
  std::unique_ptr<ServedProblem> problem;

 private:
  bool take_token(const ReplyToken& token);
  void record(const std::vector<ReplyEvent>& events);
  void append(Part::Kind kind, std::string_view text);
  void open_part(Part::Kind kind, std::string_view name);
  bool full() const;

  Budget::Lease reply_heap_;
  Request request_;
  std::optional<ReplyParser> parser_;
  const uint32_t max_tokens_, scores_;
  Bytes text_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Transcript transcript_;
  bool ended_ = false;
};

}  // namespace plimsoll::server

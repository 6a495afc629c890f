#pragma once

#include "reason/rounds.h"
#include "server/generation.h"

namespace plimsoll::server {

// Runs a generation's rounds on the engine's thread. The trace that decides then becomes its reply, as if it had been
// the only one.
class Reasoner {
 public:
  // `request` is what Generation::start() gave.
  Reasoner(Engine& engine, std::shared_ptr<Generation> generation, Request request);

  // Call it before each step. The reply, once there is one.
  std::optional<Result<Reply>> advance();

  const std::shared_ptr<Generation>& generation() const { return generation_; }

 private:
  ReasonRequest reason_request();
  Reply reply_from(const ReasonResult& result);

  const std::shared_ptr<Generation> generation_;
  const Request request_;
  Stopwatch stopwatch_;
  Rounds rounds_;
};

}  // namespace plimsoll::server

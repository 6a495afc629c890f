#pragma once

#include "server/api/api.h"
#include "server/generation.h"
#include "server/log.h"

namespace plimsoll::server {

// A generation on its way to its client. Destroying it stops what work is left, and writes the request's log line.
class Delivery {
 public:
  Delivery(const HttpRequest& request, std::shared_ptr<Generation> generation, std::unique_ptr<ReplyWriter> writer,
           const Log& log);
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  ~Delivery();

  // Waits for the end of the reply, or for the client to leave.
  Status wait();
  void write_whole(ByteSink sink);
  void stream(ByteSink sink, std::chrono::milliseconds keep_alive);

 private:
  void write_news(JsonWriter& json, const Part* part, const Generation::News& news);
  void log() const;

  const HttpRequest& request_;
  const Log& log_;
  std::shared_ptr<Generation> generation_;
  std::unique_ptr<ReplyWriter> writer_;
};

}  // namespace plimsoll::server

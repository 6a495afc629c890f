#pragma once

#include "server/api/api.h"
#include "server/generation.h"
#include "server/log.h"

namespace plimsoll::server {

// A request's replies on their way to its client, one after another. Destroying it stops what work is left, and writes
// a line of the log for each.
class Delivery {
 public:
  struct Choice {
    std::shared_ptr<Generation> generation;
    std::unique_ptr<ReplyWriter> writer;
  };

  // It keeps `held` until its generations have ended.
  Delivery(const HttpRequest& request, std::shared_ptr<void> held, std::vector<Choice> choices, const Log& log);
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  ~Delivery();

  // Waits for the end of the replies, or for the client to leave.
  Status wait();
  void write_whole(ByteSink sink);
  void stream(ByteSink sink, std::chrono::milliseconds keep_alive);

 private:
  static void write_news(JsonWriter& json, const Choice& choice, const Part* part, const Generation::News& news);
  void log(const Generation& done) const;

  const HttpRequest& request_;
  const Log& log_;
  std::shared_ptr<void> held_;
  std::vector<Choice> choices_;
};

}  // namespace plimsoll::server

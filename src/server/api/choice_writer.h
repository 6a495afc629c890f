#pragma once

#include "server/api/api.h"

namespace plimsoll::server {

// What chat completions and text completions share: choices in an envelope, whole or in chunks.
class ChoiceWriter : public ReplyWriter {
 public:
  struct Names {
    const char *id_prefix, *whole, *chunk;
  };

  ChoiceWriter(Names names, const Field& body);

  void whole(JsonWriter& json) final;
  void keep_alive(JsonWriter& json) final;
  void end(JsonWriter& json) final;
  void fail(JsonWriter& json, const Failure& failure) final;

 protected:
  // The members of a choice that hold all of the reply, or none of it.
  virtual void write_reply(JsonWriter& json) = 0;
  virtual void write_nothing(JsonWriter& json) = 0;
  virtual void write_logprobs(JsonWriter& json, std::span<const TokenLogprob> fresh) = 0;

  // A chunk's choice lies between these. It carries the log-probabilities that have not been sent yet.
  JsonWriter& open_chunk(JsonWriter& json);
  void close_chunk(JsonWriter& json);

 private:
  JsonWriter& open_envelope(JsonWriter& json, const char* object);
  bool is_last() const { return context.choice + 1 == context.choices; }
  void end_choice(JsonWriter& json, std::optional<const char*> reason);
  void close_choice(JsonWriter& json, std::optional<const char*> reason);  // and the list that it is in
  void close_last_choice(JsonWriter& json);
  void write_usage(JsonWriter& json) const;
  const char* finish_reason() const;

  Names names_;
  bool usage_chunk_;
  size_t scores_sent_ = 0;
};

}  // namespace plimsoll::server

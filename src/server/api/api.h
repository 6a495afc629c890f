// An API is a translation: from its JSON to a Task, and from a Transcript back to its JSON.
#pragma once

#include <algorithm>
#include <memory>
#include <variant>

#include "base/json_writer.h"
#include "plimsoll/conversation.h"
#include "plimsoll/model.h"
#include "server/failure.h"
#include "server/http.h"
#include "server/json_input.h"
#include "server/served_problem.h"
#include "server/transcript.h"

namespace plimsoll::server {

class Preprocessor;

// What a writer knows of its request.
struct ReplyContext {
  std::string id;  // unique, with no prefix
  std::string model;
  int64_t created = 0;
  uint32_t choice = 0, choices = 1;  // which of the request's replies it is
  bool repeats_prompt = false;       // of the one before
  double load_seconds = 0;           // that it waited for its model
  uint32_t prompt_tokens = 0;
  uint32_t scores = 0;  // for each token
  const Vocabulary* vocabulary = nullptr;
  Preprocessor* preprocessor = nullptr;
  const Transcript* transcript = nullptr;  // of which only what is final may be read
  const ServedProblem* problem = nullptr;  // if the request is for Markovian RSA
  const ReplyContext* previous = nullptr;  // of the choice before, which has ended
};

// Writes one reply: either whole(), or begin(), each part's open(), delta()s and close(), and then end() or fail().
//
// A call is written only once it is whole, and a cut one never. What has been sent cannot be taken back, and clients
// complete unfinished JSON, or run every call that is listed whatever the finish reason.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  virtual void whole(JsonWriter& json) = 0;

  virtual void begin(JsonWriter& json) = 0;
  // An event that the API's clients count as a sign of life, and that adds nothing to the reply.
  virtual void keep_alive(JsonWriter& json) = 0;
  virtual void open(JsonWriter&, const Part&) {}
  virtual void delta(JsonWriter& json, const Part& part, std::string_view text) = 0;
  virtual void close(JsonWriter&, const Part&) {}
  virtual void end(JsonWriter& json) = 0;
  virtual void fail(JsonWriter& json, const Failure& failure) = 0;

  // For Task::echo, before anything is written.
  virtual void start_with(std::string /*prompt*/) {}  // NOLINT(performance-unnecessary-value-param): overrides keep it
  // What it keeps of the request, where that may be large.
  virtual Bytes heap_bytes() const { return {}; }

  ReplyContext context;
  // All so far, and valid for one call. For each token: itself, then its likeliest alternatives. With
  // Task::scores_prompt, the prompt's tokens come first. The very first has no alternatives, and NaN for a score.
  std::span<const TokenLogprob> scores;

 protected:
  const Outcome& outcome() const { return context.transcript->outcome; }
  const std::list<Part>& parts() const { return context.transcript->parts; }
  static bool is_cut(const Part& part) { return part.kind == Part::Kind::kCall && !part.whole; }
  // A stop token can cut a call too.
  bool ended_early() const { return outcome().finish == Finish::kLength || std::ranges::any_of(parts(), is_cut); }
  // The text of all parts of a kind.
  std::string joined(Part::Kind kind) const {
    size_t size = 0;
    for (const Part& part : parts()) size += part.kind == kind ? part.text.size() : 0;
    std::string text;
    text.reserve(size);
    for (const Part& part : parts()) text += part.kind == kind ? part.text : std::string_view();
    return text;
  }
  std::string id_of(const char* prefix, const Part& part) const {
    const std::string choice = context.choice > 0 ? "_" + std::to_string(context.choice) : "";
    return prefix + context.id + choice + "_" + std::to_string(part.index);
  }
};

// The one internal request.
struct Task {
  const Model* model = nullptr;  // for its readers to check token ids against
  std::variant<Conversation, std::string, std::vector<Token>, Infill> prompt;
  // A body is read once for each of its choices: every prompt's replies in turn.
  uint32_t choice = 0, choices = 1, replies = 1;
  // These three are for a prompt that is no conversation. Of `constraint`, only the response's form counts.
  std::optional<Conversation> constraint;
  bool adds_bos = true;
  bool echo = false;
  Request request;  // its settings; sampling starts as the server's defaults
  std::optional<ReasonSettings> reason;
  bool logprobs = false;
  bool scores_prompt = false;  // the log-probabilities cover the prompt too
  bool stream = false;
  std::unique_ptr<ReplyWriter> writer;
};

struct Api {
  void (*read)(const Field& body, Task& task);
  void (*write_error)(JsonWriter& json, const Failure& failure);
  bool streams_overflow = false;  // to a client that streams, an overflow is a failed stream and no HTTP error
  const char* stream_type = "text/event-stream; charset=utf-8";
};

extern const Api kChatApi, kCompletionsApi, kResponsesApi, kMessagesApi, kInfillApi, kOllamaChatApi, kOllamaGenerateApi;

}  // namespace plimsoll::server

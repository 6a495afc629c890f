// What Python can ask of a model. Each runs on the worker's thread.
#pragma once

#include "python/worker.h"

namespace plimsoll::python {

struct ReplySettings {
  Sampling sampling;
  std::optional<uint32_t> max_tokens;
  bool ignore_eos = false;
  bool streams = false;
};

using Prompt = std::variant<std::string, std::vector<Token>>;

Result<Value> plan(Session& session, Task& task, const std::string& name, const OpenOptions& opening, Options options);
Result<Value> load(Session& session, Task& task);

// With a prompt, only the conversation's stop strings and its constraint count.
Status submit(Session& session, const std::shared_ptr<Task>& task, const Conversation& conversation,
              const std::optional<Prompt>& prompt, const ReplySettings& settings);
Result<Value> embed(Session& session, Task& task, const std::vector<std::string>& texts, bool truncates);
// With `fits_chunk`, the traces are shortened to what the context holds.
Result<Value> reason(Session& session, Task& task, const std::vector<Message>& messages, ReasonSettings settings,
                     bool fits_chunk, const ReplySettings& reply);

Result<Value> tokenize(const Session& session, const std::string& text, bool as_prompt);
Result<Value> detokenize(const Session& session, const std::vector<Token>& tokens);

// The logits after the last token, or after each. If it is cancelled, the sequence is as it was.
Result<Value> feed(Session& session, Task& task, Sequence& sequence, const std::vector<Token>& tokens, bool wants_all);
Status save(const Sequence& sequence, const std::string& path);
Status load(Sequence& sequence, const std::string& path);

}  // namespace plimsoll::python

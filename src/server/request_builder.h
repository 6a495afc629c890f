#pragma once

#include "plimsoll/plan.h"
#include "plimsoll/reply_parser.h"
#include "server/api/api.h"
#include "server/budget.h"
#include "server/limits.h"

namespace plimsoll::server {

// From the text of a body to a request that the engine will accept. Each step is for the preprocessor's thread.
class RequestBuilder {
 public:
  RequestBuilder(const Model& model, const Plan& plan, const Limits& limits)
      : model_(model), plan_(plan), limits_(limits) {}

  Status translate(const Api& api, std::string_view body);
  // Replaces the task's prompt with its request's tokens and grammar.
  Status tokenize();
  // Both of those, and then it fits the request to the context. After an error, only the task's writer is kept.
  Status build(const Api& api, std::string_view body);
  // What it then holds.
  Bytes heap_bytes() const;

  uint32_t scores() const { return task.logprobs ? task.request.top_logprobs + 1 : 0; }

  Budget::Lease heap;
  Task task;
  std::optional<ReplyParser> parser;
  std::unique_ptr<ServedProblem> problem;  // if the task is to reason

 private:
  Status take_prompt(Conversation& chat);
  Status take_problem(Conversation chat);
  Status take_prompt(std::string& text);
  Status take_prompt(std::vector<Token>& tokens);
  Status take_prompt(const Infill& infill);
  Status fit();
  Status fit_problem();
  Error as_overflow(const Error& error) const;
  Error too_much_text() const;

  const Model& model_;
  const Plan& plan_;
  const Limits& limits_;
  Bytes parser_stops_;
};

}  // namespace plimsoll::server

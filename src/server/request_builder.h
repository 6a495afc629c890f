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
  // Refuses a prompt that fills the context, and shortens the reply to the room that is left.
  Status fit();
  // Frees what a request with this outcome has no more use for, and takes room for the rest from `queue`.
  Status keep(Status outcome, Budget& queue);

  uint32_t scores() const { return task.logprobs ? task.request.top_logprobs + 1 : 0; }

  Budget::Lease heap;
  Task task;
  std::string model_name;  // as the client gave it
  std::optional<ReplyParser> parser;
  std::unique_ptr<ServedProblem> problem;  // if the task is to reason

 private:
  Status take_prompt(Conversation& chat);
  Status take_problem(Conversation chat);
  Status take_prompt(std::string& text);
  Status take_prompt(std::vector<Token>& tokens);
  Status fit_problem();
  Error as_overflow(const Error& error) const;
  Error too_much_text() const;

  const Model& model_;
  const Plan& plan_;
  const Limits& limits_;
  Bytes parser_stops_;
};

}  // namespace plimsoll::server

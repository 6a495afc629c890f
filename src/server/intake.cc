#include "server/intake.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "engine/chat_request.h"
#include "reason/guards.h"
#include "reason/problem.h"

namespace plimsoll::server {

Status Intake::translate(const Api& api, std::string_view body) {
  return read_json(body, limits_.list_items, [&](const Field& root) {
    if (!root["model"].text().empty()) model_name = root["model"].name();
    api.read(root, task);
  });
}

Status Intake::tokenize() {
  auto prompt = std::exchange(task.prompt, {});
  return std::visit([&](auto& given) { return take_prompt(given); }, prompt);
}

Status Intake::take_prompt(Conversation& chat) {
  Result<ChatRequest> prepared = prepare_chat(model_.vocabulary(), chat, limits_.prompt_text, is_stateful(model_));
  if (!prepared.ok()) return prepared.error().kind == ErrorKind::kDoesNotFit ? too_much_text() : prepared.error();
  task.request.prompt = std::move(prepared->request.prompt);
  task.request.grammar = std::move(prepared->request.grammar);
  task.request.boundaries = std::move(prepared->request.boundaries);
  task.request.continues_text = prepared->request.continues_text;
  parser = std::move(prepared->parser);
  return task.reason ? take_problem(std::move(chat)) : Status();
}

Status Intake::take_problem(Conversation chat) {
  if (task.request.prompt.size() >= limits_.context) return {};  // fit() refuses it as it does any other
  const Result<Problem> prepared = prepare_problem(model_, std::move(chat), *task.reason, limits_.prompt_text);
  if (!prepared.ok()) {
    return prepared.error().kind == ErrorKind::kDoesNotFit ? too_much_text() : in_terms_of_fields(prepared.error());
  }
  problem = std::make_unique<ServedProblem>(*prepared);
  return {};
}

Status Intake::take_prompt(const std::string& text) {
  if (Bytes(text.size()) > limits_.prompt_text) return too_much_text();
  TRY_ASSIGN(task.request.prompt, model_.vocabulary().raw_prompt(text));
  return {};
}

Status Intake::take_prompt(std::vector<Token>& tokens) {
  for (const Token token : tokens) {
    if (static_cast<uint32_t>(token) < model_.vocabulary_size()) continue;
    return bad_usage("the prompt has token {}, and the vocabulary ends at {}", token, model_.vocabulary_size() - 1);
  }
  task.request.prompt = std::move(tokens);
  return {};
}

Error Intake::too_much_text() const {
  return overflow(fmt::format("more than {} bytes of text", limits_.prompt_text.count()), limits_.context);
}

Status Intake::fit() {
  Request& request = task.request;
  const size_t tokens = request.prompt.size();
  if (tokens >= limits_.context) {
    // A prompt of exactly the context's length leaves no room for a reply.
    const size_t most = std::min<size_t>(limits_.context, tokens - 1);
    return overflow(fmt::format("{} tokens > {} maximum", tokens, most), limits_.context);
  }
  request.prompt.shrink_to_fit();
  request.max_tokens = std::min(request.max_tokens.value_or(UINT32_MAX), limits_.longest_reply(tokens, scores()));
  TRY(check_request(plan_, request));
  return problem ? fit_problem() : Status();
}

Status Intake::fit_problem() {
  const Result<MemoryDecision> memory = guard_loaded(plan_, problem->problem);
  if (!memory.ok()) return in_terms_of_fields(memory.error());
  problem->memory = *memory;
  task.request.max_tokens = problem->problem.settings().chunk_tokens;
  const Bytes needed = Limits::reply_heap(*task.request.max_tokens, 0) + problem->running_heap();
  if (needed <= limits_.replies) return {};
  return bad_usage(
      "the traces need {}, and the server's plan has {} for replies; lower reason.rounds, reason.parallel or "
      "reason.chunk_tokens",
      needed, limits_.replies);
}

Status Intake::keep(Status outcome, Budget& queue) {
  const auto free_prompt = [&] {
    task.prompt = Conversation();
    task.request = {};
    parser.reset();
    problem.reset();
  };
  if (!outcome.ok()) free_prompt();
  if (outcome.ok() || outcome.error().kind == ErrorKind::kDoesNotFit) {
    const Request& request = task.request;
    const Bytes held = Limits::request_heap(request.prompt.size(), request.grammar != nullptr) +
                       task.writer->heap_bytes() + (problem ? heap_bytes(problem->problem) : Bytes());
    heap = queue.take(held.count());
    if (heap) return outcome;
    free_prompt();
    outcome = Error{ErrorKind::kBusy, "the queue has no memory for a request of this size now; try again"};
  }
  task.writer.reset();
  return outcome;
}

}  // namespace plimsoll::server

#include "server/request_builder.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "plimsoll/chat_request.h"
#include "reason/guards.h"
#include "reason/problem.h"

namespace plimsoll::server {
namespace {

constexpr size_t kHeapForString = sizeof(std::string) + 32;

// A request, its job and its parser may each hold them.
Bytes heap_for_stops(const std::vector<std::string>& stops) {
  Bytes bytes;
  for (const std::string& stop : stops) bytes += Bytes(stop.size() + kHeapForString);
  return bytes * 3;
}

Bytes heap_for_lists(const Request& request) {
  const size_t bytes =
      request.logit_bias.capacity() * sizeof(LogitBias) + request.stop_tokens.capacity() * sizeof(Token);
  return Bytes(bytes) * 2 + heap_for_stops(request.stop);
}

}  // namespace

Status RequestBuilder::translate(const Api& api, std::string_view body) {
  task.model = &model_;
  if (plan_.embeds) return check_request(plan_, {});
  return read_json(body, limits_.list_items, [&](const Field& root) { api.read(root, task); });
}

Status RequestBuilder::tokenize() {
  auto prompt = std::exchange(task.prompt, {});
  const std::optional<Conversation> constraint = std::exchange(task.constraint, {});
  TRY(std::visit([&](auto& given) { return take_prompt(given); }, prompt));
  if (constraint) {
    TRY_ASSIGN(task.request.grammar, make_answer_grammar(model_.vocabulary(), *constraint));
  }
  return {};
}

Status RequestBuilder::take_prompt(Conversation& chat) {
  Result<ChatRequest> prepared = prepare_chat(model_, chat, limits_.prompt_text);
  if (!prepared.ok()) return as_overflow(prepared.error());
  task.request.prompt = std::move(prepared->request.prompt);
  task.request.grammar = std::move(prepared->request.grammar);
  task.request.boundaries = std::move(prepared->request.boundaries);
  task.request.continues_text = prepared->request.continues_text;
  task.request.reasoning_budget = std::move(prepared->request.reasoning_budget);
  parser = std::move(prepared->parser);
  parser_stops_ = heap_for_stops(chat.stop);
  return task.reason ? take_problem(std::move(chat)) : Status();
}

Status RequestBuilder::take_problem(Conversation chat) {
  if (task.request.prompt.size() >= limits_.context) return {};  // fit() refuses it as it does any other
  const Result<Problem> prepared = prepare_problem(model_, std::move(chat), *task.reason, limits_.prompt_text);
  if (!prepared.ok()) return as_overflow(prepared.error());
  problem = std::make_unique<ServedProblem>(*prepared);
  return {};
}

Status RequestBuilder::take_prompt(std::string& text) {
  if (Bytes(text.size()) > limits_.prompt_text) return too_much_text();
  const Vocabulary& vocabulary = model_.vocabulary();
  std::vector<Token>& tokens = task.request.prompt;
  TRY_ASSIGN(tokens, vocabulary.templated_prompt(text));
  const std::optional<Token> bos = vocabulary.bos();
  if (!task.adds_bos && !tokens.empty() && tokens[0] == bos && !text.starts_with(vocabulary.spelling(*bos))) {
    tokens.erase(tokens.begin());
  }
  if (task.echo) task.writer->start_with(std::move(text));
  return {};
}

Status RequestBuilder::take_prompt(std::vector<Token>& tokens) {
  const Vocabulary& vocabulary = model_.vocabulary();
  std::string text;
  for (const Token token : tokens) {
    if (static_cast<uint32_t>(token) >= model_.vocabulary_size()) {
      return bad_usage("the prompt has token {}, and the vocabulary ends at {}", token, model_.vocabulary_size() - 1);
    }
    if (!task.echo) continue;
    text += vocabulary.piece(token).empty() ? vocabulary.spelling(token) : vocabulary.piece(token);
    if (Bytes(text.size()) > limits_.prompt_text) return too_much_text();
  }
  if (task.echo) task.writer->start_with(std::move(text));
  task.request.prompt = std::move(tokens);
  return {};
}

Status RequestBuilder::take_prompt(const Infill& infill) {
  size_t size = infill.prefix.size() + infill.suffix.size();
  for (const auto& [name, text] : infill.other_files) size += name.size() + text.size();
  if (Bytes(size) > limits_.prompt_text) return too_much_text();
  TRY_ASSIGN(task.request.prompt, model_.vocabulary().infill_prompt(infill));
  return {};
}

Error RequestBuilder::as_overflow(const Error& error) const {
  return error.kind == ErrorKind::kDoesNotFit ? overflow(error.message, limits_.context) : error;
}

Error RequestBuilder::too_much_text() const {
  return overflow(fmt::format("more than {} bytes of text", limits_.prompt_text.count()), limits_.context);
}

// Refuses a prompt that fills the context, and shortens the reply to the room that is left.
Status RequestBuilder::fit() {
  Request& request = task.request;
  const size_t tokens = request.prompt.size();
  if (tokens >= limits_.context) {
    // A prompt of exactly the context's length leaves no room for a reply.
    const size_t most = std::min<size_t>(limits_.context, tokens - 1);
    return overflow(fmt::format("{} tokens > {} maximum", tokens, most), limits_.context);
  }
  request.prompt.shrink_to_fit();
  request.max_tokens = std::min(request.max_tokens.value_or(UINT32_MAX), limits_.longest_reply(tokens, scores()));
  if (task.scores_prompt) {
    // The prompt's scores take the room of a reply of its length.
    const uint32_t most = limits_.longest_reply(0, scores());
    if (tokens >= most) {
      return bad_usage("echo has room for {} tokens with these logprobs, and the prompt has {}; lower logprobs",
                       most - 1, tokens);
    }
    request.max_tokens = std::min<uint32_t>(*request.max_tokens, most - tokens);
  }
  TRY(check_request(plan_, request));
  return problem ? fit_problem() : Status();
}

Status RequestBuilder::fit_problem() {
  TRY_ASSIGN(problem->memory, guard_loaded(plan_, problem->problem));
  task.request.max_tokens = problem->problem.settings().chunk_tokens;
  const Bytes needed = Limits::reply_heap(*task.request.max_tokens, 0) + problem->running_heap();
  if (needed <= limits_.replies) return {};
  return bad_usage(
      "the traces need {}, and the server's plan has {} for replies; lower reason.rounds, reason.parallel or "
      "reason.chunk_tokens",
      needed, limits_.replies);
}

Status RequestBuilder::build(const Api& api, std::string_view body) {
  Status status = translate(api, body);
  if (status.ok()) status = tokenize();
  if (status.ok()) status = fit();
  if (status.ok()) return status;
  task.prompt = Conversation();
  task.constraint.reset();
  parser_stops_ = {};
  task.request = {};
  parser.reset();
  problem.reset();
  return status;
}

Bytes RequestBuilder::heap_bytes() const {
  const Request& request = task.request;
  return Limits::request_heap(request.prompt.size(), request.grammar != nullptr) + heap_for_lists(request) +
         parser_stops_ + (task.writer ? task.writer->heap_bytes() : Bytes()) +
         (problem ? plimsoll::heap_bytes(problem->problem) : Bytes());
}

}  // namespace plimsoll::server

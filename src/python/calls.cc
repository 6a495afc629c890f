#include "python/calls.h"

#include <cerrno>
#include <fstream>

#include "base/errors.h"
#include "base/search.h"
#include "base/utf8.h"
#include "plimsoll/forecast.h"
#include "plimsoll/library.h"
#include "reason/settings.h"

namespace plimsoll::python {
namespace {

constexpr uint32_t kUsualContext = 32768;

// They are used only during the call that is given them.
PullOptions hub_options(Task& task) {
  return {[&task](const std::string& message) { task.warn(message); }, [&task] { return task.cancelled.load(); },
          false};
}

Bytes most_prompt_bytes(uint32_t context) { return KiB(64) + Bytes(8) * context; }

void adopt(const ReplySettings& settings, const std::shared_ptr<Task>& task, Request& request) {
  request.sampling = settings.sampling;
  request.max_tokens = settings.max_tokens;
  request.ignore_eos = settings.ignore_eos;
  request.keep_going = [task](uint32_t) { return !task->cancelled; };
  task->prompt_tokens = request.prompt.size();
}

Result<Request> raw_request(const Model& model, const Conversation& conversation, const Prompt& prompt) {
  Request request{.stop = conversation.stop, .continues_text = true, .stops_on_control_tokens = true};
  const auto* text = std::get_if<std::string>(&prompt);
  TRY_ASSIGN(request.prompt,
             text != nullptr ? model.vocabulary().templated_prompt(*text) : std::get<std::vector<Token>>(prompt));
  if (conversation.response_schema) {
    TRY_ASSIGN(request.grammar, make_answer_grammar(model.vocabulary(), conversation));
  }
  return request;
}

}  // namespace

Result<Value> plan(Session& session, Task& task, const std::string& name, const OpenOptions& opening, Options options) {
  TRY_ASSIGN(const NamedModel named, resolve_name(name, hub_options(task)));
  TRY_ASSIGN(const Model model, open_headers(named.source, opening, hub_options(task)));
  options.host_heap = chat_preparing_heap_bytes(most_prompt_bytes(options.context.value_or(kUsualContext))) +
                      chat_running_heap_bytes() * options.parallel * 2;
  TRY_ASSIGN(const Plan planned, make_plan(model, options));
  session = {named.source, opening, model.is_local() ? std::optional(model) : std::nullopt, planned};
  const double read = planned.fits() ? forecast_traffic(model, planned).disk_bytes.likely : 0;
  return Value(Planned{named.name, std::string(model.family()), model.vocabulary_size(), model.embedding_size(),
                       model.default_sampling(), never_greedy(model.default_sampling()), planned,
                       Bytes(static_cast<uint64_t>(read))});
}

Result<Value> load(Session& session, Task& task) {
  const auto note_progress = [&, shown = !hub_progress_is_disabled()](std::string_view, Bytes done, Bytes total) {
    task.downloaded = done.count();
    task.to_download = shown ? total.count() : 0;
    return true;
  };
  if (!session.model) {
    TRY_ASSIGN(const std::string path, pull(session.source, note_progress, hub_options(task)));
    TRY_ASSIGN(session.model, Model::open(path, session.opening));
  }
  TRY_ASSIGN(session.engine,
             Engine::load_planned(*session.model, session.plan, [&](Bytes, Bytes) { return !task.cancelled; }));
  return Value();
}

Status submit(Session& session, const std::shared_ptr<Task>& task, const Conversation& conversation,
              const std::optional<Prompt>& prompt, const ReplySettings& settings) {
  const auto on_done = [task](Result<ChatReply> done) {
    task->end(done.ok() ? Result<Value>(*std::move(done)) : done.error());
  };
  EventHandler on_event;
  if (settings.streams) on_event = [task](const ReplyEvent& event) { task->tell(event); };
  if (!prompt) {
    TRY_ASSIGN(ChatRequest chat,
               prepare_chat(*session.model, conversation, most_prompt_bytes(*session.plan.options.context)));
    adopt(settings, task, chat.request);
    TRY(submit_chat(*session.engine, std::move(chat), on_event, on_done));
    return {};
  }
  TRY_ASSIGN(Request request, raw_request(*session.model, conversation, *prompt));
  adopt(settings, task, request);
  if (on_event) request.on_text = [on_event](std::string_view text) { on_event({.text = std::string(text)}); };
  TRY(session.engine->submit(std::move(request), [on_done](const Result<Reply>& reply) {
    on_done(reply.ok() ? Result<ChatReply>({{Role::kAssistant, reply->text}, *reply}) : reply.error());
  }));
  return {};
}

Result<Value> embed(Session& session, Task& task, const std::vector<std::string>& texts, bool truncates) {
  std::vector<std::vector<Token>> inputs;
  for (const std::string& text : texts) {
    TRY_ASSIGN(std::vector<Token> tokens, session.model->vocabulary().embedding_input(
                                              text, truncates ? session.plan.options.context : std::nullopt));
    task.prompt_tokens = std::max<uint64_t>(task.prompt_tokens, tokens.size());
    inputs.push_back(std::move(tokens));
  }
  TRY_ASSIGN(std::vector<float> rows, session.engine->embed(inputs, [&] { return !task.cancelled; }));
  return Value(Floats{std::move(rows)});
}

Result<Value> reason(Session& session, Task& task, const std::vector<Message>& messages, ReasonSettings settings,
                     bool fits_chunk, const ReplySettings& reply) {
  const auto prepare = [&](uint32_t chunk_tokens) {
    ReasonSettings tried = settings;
    tried.chunk_tokens = chunk_tokens;
    return Problem::prepare(*session.model, messages, tried);
  };
  const uint32_t fitting = !fits_chunk ? 0 : largest_that(settings.chunk_tokens, [&](uint32_t tokens) {
    const Result<Problem> problem = prepare(tokens);
    return !problem.ok() || problem->context().total() <= *session.plan.options.context;
  });
  TRY_ASSIGN(const Problem problem, prepare(fitting > 0 ? fitting : settings.chunk_tokens));
  if (fitting > 0 && fitting < settings.chunk_tokens)
    task.warn("a trace is at most " + std::to_string(fitting) + " tokens, which is what the context holds");
  TRY_ASSIGN(ReasonResult result,
             plimsoll::reason(*session.engine, problem,
                              {.sampling = reply.sampling, .ignore_eos = reply.ignore_eos, .keep_going = [&] {
                                 return !task.cancelled;
                               }}));
  if (result.aggregation) result.rounds.push_back({*result.aggregation});
  Reasoned reasoned{std::move(result)};
  for (const std::vector<Trace>& round : reasoned.result.rounds) {
    reasoned.texts.emplace_back();
    for (const Trace& trace : round) reasoned.texts.back().push_back(text_of(problem, trace));
  }
  return Value(std::move(reasoned));
}

Result<Value> tokenize(const Session& session, const std::string& text, bool as_prompt) {
  const Vocabulary& vocabulary = session.model->vocabulary();
  TRY_ASSIGN(std::vector<Token> tokens, as_prompt ? vocabulary.raw_prompt(text) : vocabulary.tokenize(text));
  return Value(std::move(tokens));
}

Result<Value> detokenize(const Session& session, const std::vector<Token>& tokens) {
  std::string bytes, text;
  for (const Token token : tokens) {
    if (static_cast<uint32_t>(token) >= session.model->vocabulary_size())
      return bad_usage("token {} is outside the model's vocabulary of {}", token, session.model->vocabulary_size());
    bytes += session.model->vocabulary().piece(token);
  }
  move_whole_characters(bytes, text);
  return Value(bytes.empty() ? text : text + "\uFFFD");
}

// Engine::evaluate() cannot be stopped, so many tokens go in pieces to a fork, which takes the sequence's place at the
// end.
Result<Value> feed(Session& session, Task& task, Sequence& sequence, const std::vector<Token>& tokens, bool wants_all) {
  const size_t piece = std::max(*session.plan.options.chunk, session.plan.span);
  task.prompt_tokens = sequence.tokens() + tokens.size();
  std::optional<Sequence> trial;
  if (tokens.size() > piece) trial = sequence.fork();
  Floats logits;
  for (std::span<const Token> rest = tokens; !rest.empty(); rest = rest.subspan(std::min(piece, rest.size()))) {
    if (task.cancelled) return cancelled();
    const std::span<const Token> now = rest.first(std::min(piece, rest.size()));
    const Feed fed{trial ? *trial : sequence, now,
                   wants_all ? static_cast<uint32_t>(now.size()) : now.size() == rest.size()};
    TRY(session.engine->evaluate({&fed, 1}, [&](size_t, uint32_t, std::span<const float> row) {
      logits.values.insert(logits.values.end(), row.begin(), row.end());
    }));
  }
  if (trial) sequence = *std::move(trial);
  return Value(std::move(logits));
}

Status save(const Sequence& sequence, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  TRY(sequence.save(file));
  return file.flush() ? Status() : failed("cannot write {}: {}", path, describe_errno(errno));
}

Status load(Sequence& sequence, const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return file ? sequence.load(file) : failed("cannot open {}: {}", path, describe_errno(errno));
}

}  // namespace plimsoll::python

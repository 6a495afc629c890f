#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "base/errors.h"
#include "base/machine.h"
#include "cli/chat_turn.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/prompt.h"
#include "cli/terminal.h"

namespace plimsoll::cli {
namespace {

double per_second(size_t tokens, double seconds) { return seconds > 0 ? static_cast<double>(tokens) / seconds : 0; }
double prefill_speed(const Reply& reply) {
  return per_second(reply.prompt_tokens - reply.cached_tokens, reply.prefill_seconds);
}
double decode_speed(const Reply& reply) { return per_second(reply.tokens.size() - 1, reply.decode_seconds); }

void print_summary(const Engine& engine, const Reply& reply) {
  const Statistics statistics = engine.statistics();
  const std::string experts = statistics.expert_demands == 0
                                  ? ""
                                  : fmt::format(" | expert hit rate {:.0f}%", 100 * statistics.expert_hit_rate());
  const char* ending = reply.finish == Finish::kCancelled ? " (interrupted)"
                       : reply.finish == Finish::kLength  ? " (at the limit)"
                                                          : "";
  fmt::print(stderr, "prompt {} tokens, {:.1f} tok/s | reply {} tokens{}, {:.1f} tok/s | peak {} of limit {}{}\n",
             reply.prompt_tokens, prefill_speed(reply), reply.tokens.size(), ending, decode_speed(reply),
             peak_resident_bytes(), engine.plan().limit, experts);
}

void print_json(const Engine& engine, const Reply& reply) {
  const Statistics statistics = engine.statistics();
  JsonObject()
      .text("text", reply.text)
      .list("tokens", reply.tokens)
      .list("logprobs", reply.logprobs)
      .text("finish_reason", name_of(reply.finish))
      .count("prompt_tokens", reply.prompt_tokens)
      .count("cached_tokens", reply.cached_tokens)
      .number("prefill_seconds", reply.prefill_seconds)
      .number("prefill_tps", prefill_speed(reply))
      .number("decode_tps", decode_speed(reply))
      .number("expert_hit_rate", statistics.expert_hit_rate())
      .count("drafted_tokens", statistics.drafted)
      .count("accepted_tokens", statistics.accepted)
      .bytes("read_bytes", statistics.read)
      .bytes("limit_bytes", engine.plan().limit)
      .bytes("planned_bytes", engine.plan().planned)
      .bytes("peak_bytes", peak_resident_bytes())
      .print();
}

Result<ChatTurn> prepare_turn(const Model& model, const Arguments& arguments, const std::vector<Message>& messages) {
  TRY_ASSIGN(ChatTurn turn, ChatTurn::prepare(model, messages, arguments.raw, arguments.stop));
  turn.request().max_tokens = arguments.max_tokens;
  turn.request().sampling = arguments.sampling.over(model.default_sampling());
  turn.request().ignore_eos = arguments.ignore_eos;
  return turn;
}

Result<Message> answer(LoadedModel& loaded, const Arguments& arguments, ChatTurn& turn) {
  const InterruptGuard interrupt;
  ProgressLine line;
  const size_t prompt_length = turn.request().prompt.size();
  const std::string activity = fmt::format("Reading {} tokens", prompt_length);
  turn.request().keep_going = [&](uint32_t done) {
    if (done < prompt_length) line.show(activity, done, prompt_length);
    return !interrupt.fired();
  };
  const auto show = [&](std::string_view text) {
    line.clear();
    if (arguments.json) return;
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  };
  TRY_ASSIGN(Reply reply, loaded.engine.generate(turn.start(show)));
  Message message = turn.finish(reply);
  line.clear();
  if (arguments.json) {
    print_json(loaded.engine, reply);
  } else if (!reply.text.ends_with('\n')) {
    std::fputc('\n', stdout);
  }
  std::fflush(stdout);
  print_summary(loaded.engine, reply);
  return message;
}

Status take_turn(LoadedModel& loaded, const Arguments& arguments, std::vector<Message>& messages) {
  TRY_ASSIGN(ChatTurn turn, prepare_turn(loaded.model, arguments, messages));
  TRY_ASSIGN(Message reply, answer(loaded, arguments, turn));
  messages.push_back(std::move(reply));
  return {};
}

void chat(LoadedModel& loaded, const Arguments& arguments) {
  fmt::print(stderr, "Ctrl-C stops a reply, /clear forgets the conversation, and Ctrl-D leaves.\n");
  std::vector<Message> messages = opening_messages(arguments);
  for (std::string line; std::fputs("\n> ", stderr), std::getline(std::cin, line);) {
    if (line == "/clear" || arguments.raw) messages = opening_messages(arguments);
    if (line == "/clear" || line.empty()) continue;
    messages.push_back({"user", line});
    if (const Status turn = take_turn(loaded, arguments, messages); !turn.ok()) {
      fmt::print(stderr, "plimsoll: {}\nThat message was not added; /clear starts afresh.\n", turn.error().message);
      messages.pop_back();
    }
  }
  std::fputc('\n', stderr);
}

}  // namespace

Status run_command(const Arguments& arguments) {
  TRY_ASSIGN(std::optional<std::string> text, given_prompt(arguments));
  if (!text && isatty(STDIN_FILENO) == 0) {
    TRY_ASSIGN(text, read_lines("-"));
  }
  if (text && text->empty()) return bad_usage("the prompt is empty; give PROMPT or --prompt-file");

  // A chat is tried with a first message, so that a missing template is found before the weights load.
  std::vector<Message> messages = opening_messages(arguments);
  messages.push_back({"user", text ? std::move(*text) : "Hello"});
  ChatTurn turn;
  const auto guard = [&](const Model& model, const Plan& plan) -> Status {
    TRY_ASSIGN(turn, prepare_turn(model, arguments, messages));
    return check_request(plan, turn.request());
  };
  TRY_ASSIGN(LoadedModel loaded, load(arguments.model, arguments.options, guard));
  if (!text) {
    chat(loaded, arguments);
    return {};
  }
  TRY(answer(loaded, arguments, turn));
  return {};
}

}  // namespace plimsoll::cli

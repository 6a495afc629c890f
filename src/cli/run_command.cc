#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "base/errors.h"
#include "base/machine.h"
#include "cli/chat_turn.h"
#include "cli/commands.h"
#include "cli/heap.h"
#include "cli/json_output.h"
#include "cli/line_editor.h"
#include "cli/loading.h"
#include "cli/prompt.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "server/wording.h"

namespace plimsoll::cli {
namespace {

double per_second(size_t tokens, double seconds) { return seconds > 0 ? static_cast<double>(tokens) / seconds : 0; }
double prefill_speed(const Reply& reply) {
  return per_second(reply.prompt_tokens - reply.cached_tokens, reply.prefill_seconds);
}
double decode_speed(const Reply& reply) {
  return per_second(std::max<size_t>(reply.tokens.size(), 1) - 1, reply.decode_seconds);
}

void print_summary(const Engine& engine, const Reply& reply) {
  const Statistics statistics = engine.statistics();
  const std::string experts = statistics.expert_demands == 0
                                  ? ""
                                  : fmt::format(" | expert hit rate {:.0f}%", 100 * statistics.expert_hit_rate());
  const char* ending = reply.finish == Finish::kCancelled ? " (interrupted)"
                       : reply.finish == Finish::kLength  ? " (at the limit)"
                                                          : "";
  tell(fmt::format("prompt {} tokens, {:.1f} tok/s | reply {} tokens{}, {:.1f} tok/s | peak {} of limit {}{}\n",
                   reply.prompt_tokens, prefill_speed(reply), reply.tokens.size(), ending, decode_speed(reply),
                   peak_resident_bytes(), engine.plan().limit, experts));
}

// Prints a reply's text as it comes, bare or as the first member of a JSON object, so that no end can lose it.
class ReplyPrinter {
 public:
  explicit ReplyPrinter(bool json) {
    if (json) json_.emplace(json_printer()).object().key("text").string();
  }

  void add(std::string_view text) {
    if (text.empty()) return;
    begun_ = true;
    if (json_) {
      json_->append(text).flush();
    } else {
      std::fwrite(text.data(), 1, text.size(), stdout);
    }
    ends_line_ = text.ends_with('\n');
    std::fflush(stdout);
  }

  void end(const Engine& engine, const Reply& reply) {
    if (json_) write_figures(json_->end(), engine, reply);
    end_line();
  }

  void fail(const Error& error) {
    if (!begun_) return;
    if (json_) json_->end().field("finish_reason", "error").field("error", server::in_flags(error.message));
    end_line();
  }

 private:
  static void write_figures(JsonWriter& json, const Engine& engine, const Reply& reply);

  void end_line() {
    if (json_) {
      json_->end_line();
    } else if (!ends_line_) {
      std::fputc('\n', stdout);
    }
    std::fflush(stdout);
  }

  std::optional<JsonWriter> json_;
  bool begun_ = false, ends_line_ = false;
};

void ReplyPrinter::write_figures(JsonWriter& json, const Engine& engine, const Reply& reply) {
  const Statistics statistics = engine.statistics();
  json.list_of("tokens", reply.tokens)
      .list_of("logprobs", reply.logprobs)
      .field("finish_reason", name_of(reply.finish))
      .field("prompt_tokens", reply.prompt_tokens)
      .field("cached_tokens", reply.cached_tokens)
      .field("prefill_seconds", reply.prefill_seconds)
      .field("prefill_tps", prefill_speed(reply))
      .field("decode_tps", decode_speed(reply))
      .field("expert_hit_rate", statistics.expert_hit_rate())
      .field("drafted_tokens", statistics.drafted)
      .field("accepted_tokens", statistics.accepted)
      .field("read_bytes", statistics.read)
      .field("limit_bytes", engine.plan().limit)
      .field("planned_bytes", engine.plan().planned)
      .field("peak_bytes", peak_resident_bytes());
}

Result<ChatMessage> answer(Engine& engine, const Arguments& arguments, ChatTurn& turn) {
  const InterruptGuard interrupt;
  ProgressLine line;
  const size_t prompt_length = turn.request().prompt.size();
  const std::string activity = fmt::format("Reading {} tokens", prompt_length);
  turn.request().keep_going = [&](uint32_t done) {
    if (done < prompt_length) line.show(activity, done, prompt_length);
    return !interrupt.fired() && std::ferror(stdout) == 0;
  };
  ReplyPrinter printer(arguments.json);
  const auto show = [&](std::string_view text) {
    line.clear();
    printer.add(text);
  };
  Result<ChatReply> done = turn.generate(engine, show);
  line.clear();
  if (!done.ok()) {
    printer.fail(done.error());
    return done.error();
  }
  printer.end(engine, done->reply);
  print_summary(engine, done->reply);
  return std::move(done->message);
}

Result<ChatTurn> prepare_in_chat(const Model& model, const Arguments& arguments,
                                 const std::vector<ChatMessage>& earlier, const std::string& text) try {
  return ChatTurn::prepare(model, arguments, earlier, text);
} catch (const std::bad_alloc&) {
  return out_of_heap();
}

// False when the user leaves.
Result<bool> take_turn(LoadedModel& loaded, const Arguments& arguments, LineEditor& editor,
                       std::vector<ChatMessage>& messages) {
  // A paste is copied several times on its way to the tokenizer.
  TRY_ASSIGN(std::optional<std::string> text, editor.read(Bytes((heap_limit() - heap_in_use()).count() / 8)));
  if (!text) return false;
  if (text == "/clear") messages.clear();
  if (text == "/clear" || text->empty()) return true;
  TRY_ASSIGN(ChatTurn turn, prepare_in_chat(loaded.model, arguments, messages, *text));
  TRY_ASSIGN(ChatMessage reply, answer(loaded.engine, arguments, turn));
  if (arguments.raw) return true;
  messages.push_back({Role::kUser, *std::move(text)});
  messages.push_back(std::move(reply));
  return true;
}

Status chat(const Arguments& arguments) {
  // A first message is tried, so that a missing template is found before the weights load.
  const auto guard = [&](const Model& model, const Plan& plan) -> Status {
    TRY_ASSIGN(ChatTurn turn, ChatTurn::prepare(model, arguments, {}, "Hello"));
    return check_request(plan, turn.request());
  };
  const InterruptGuard until_saved;
  TRY_ASSIGN(LineEditor editor, LineEditor::open());
  TRY_ASSIGN(LoadedModel loaded, load(arguments, arguments.options, guard));
  tell("Ctrl-C stops a reply, /clear forgets the conversation, and Ctrl-D leaves.\n");
  std::vector<ChatMessage> messages;
  while (!asked_to_end() && std::ferror(stdout) == 0) {
    const Result<bool> goes_on = take_turn(loaded, arguments, editor, messages);
    if (goes_on.ok() && !*goes_on) break;
    if (!goes_on.ok()) {
      tell(fmt::format("plimsoll: {}\nThat message was not added; /clear starts afresh.\n",
                       server::in_flags(goes_on.error().message)));
    }
  }
  loaded.engine.flush();
  return {};
}

}  // namespace

Status run_command(const Arguments& arguments) {
  if (!names_prompt(arguments) && isatty(STDIN_FILENO) != 0) return chat(arguments);
  std::optional<std::string> text;
  ChatTurn turn;
  const auto guard = [&](const Model& model, const Plan& plan) -> Status {
    if (!text) {
      TRY_ASSIGN(text, read_prompt(arguments));
    }
    TRY_ASSIGN(ChatTurn prepared, ChatTurn::prepare(model, arguments, {}, *text));
    TRY(check_request(plan, prepared.request()));
    if (model.is_local()) turn = std::move(prepared);  // it would keep remote headers alive
    return {};
  };
  std::optional<InterruptGuard> until_saved;
  TRY_ASSIGN(LoadedModel loaded, load(arguments, arguments.options, guard));
  text.reset();
  until_saved.emplace();
  TRY(answer(loaded.engine, arguments, turn));
  loaded.engine.flush();
  return {};
}

}  // namespace plimsoll::cli

#include "cli/chat.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "base/errors.h"
#include "cli/answer.h"
#include "cli/heap.h"
#include "cli/line_editor.h"
#include "cli/loading.h"
#include "cli/saved_chat.h"
#include "cli/signals.h"
#include "cli/suggestion.h"
#include "cli/terminal.h"
#include "server/wording.h"

namespace plimsoll::cli {
namespace {

constexpr const char* kFullContext =
    "The context is full. /trim forgets the older half of the conversation, and /clear all of it; /save keeps a "
    "copy.\n";

class Chat {
 public:
  Chat(LoadedModel& loaded, Arguments arguments) : loaded_(loaded), arguments_(std::move(arguments)) {}

  bool has_ended() const { return has_ended_; }

  Status take(LineEditor::Message message) try {
    if (message.text.empty()) return {};
    const size_t end = std::min(message.text.find(' '), message.text.size());
    const std::string word = message.text.substr(0, end);
    // A path, or a comment in code, is a message.
    if (!message.is_one_line || word.size() < 2 || word[0] != '/' ||
        word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) != std::string::npos)
      return say(std::move(message.text));
    std::vector<std::string> known;
    for (const Command& command : kCommands) {
      if (word == command.name)
        return (this->*command.run)(message.text.substr(std::min(end + 1, message.text.size())));
      known.emplace_back(command.name);
    }
    const std::string hint = suggestion(word, known);
    return bad_usage("{} is not a command{}", word, hint.empty() ? "; /help lists them" : hint);
  } catch (const std::bad_alloc&) {
    return out_of_heap();
  }

 private:
  struct Command {
    std::string_view name, argument, help;
    Status (Chat::*run)(const std::string& argument);
  };
  static const std::array<Command, 9> kCommands;

  Status say(std::string text) {
    unsent_.reset();
    Result<ChatTurn> turn = ChatTurn::prepare(loaded_.model, arguments_, messages_, text);
    const Status fits = turn.ok() ? check_request(loaded_.engine.plan(), turn->request()) : turn.error();
    if (!fits.ok() && fits.error().kind == ErrorKind::kDoesNotFit && !messages_.empty()) {
      unsent_ = std::move(text);
      tell(fmt::format("{}That message waits until /trim has made room for it.\n", kFullContext));
      return {};
    }
    TRY(fits);
    TRY_ASSIGN(ChatReply done, answer(loaded_.engine, arguments_, *turn));
    if (arguments_.raw) return {};
    if (done.reply.prompt_tokens + done.reply.tokens.size() >= *loaded_.engine.plan().options.context)
      tell(kFullContext);
    messages_.push_back({Role::kUser, std::move(text)});
    messages_.push_back(std::move(done.message));
    return {};
  }

  Status help(const std::string&) {
    for (const Command& command : kCommands)
      tell(fmt::format("  {:<16}{}\n", fmt::format("{} {}", command.name, command.argument), command.help));
    tell("\nWrite \"\"\" before and after a message of several lines. Ctrl-C stops a reply or clears the line.\n");
    return {};
  }

  Status leave(const std::string&) {
    has_ended_ = true;
    return {};
  }

  Status clear(const std::string&) {
    messages_.clear();
    unsent_.reset();
    return {};
  }

  Status undo(const std::string&) {
    if (messages_.empty()) return bad_usage("there is nothing to take back");
    messages_.resize(messages_.size() - 2);
    tell("The last message and its reply are forgotten.\n");
    return {};
  }

  Status trim(const std::string&) {
    const size_t turns = messages_.size() / 2, dropped = (turns + 1) / 2;
    messages_.erase(messages_.begin(), messages_.begin() + static_cast<ptrdiff_t>(2 * dropped));
    tell(fmt::format("The first {} of {} turns are forgotten.\n", dropped, turns));
    return unsent_ ? say(*unsent_) : Status();
  }

  Status set_system(const std::string& text) {
    if (arguments_.raw) return bad_usage("with --raw there is no system message");
    arguments_.system = text.empty() ? std::nullopt : std::optional(text);
    tell(text.empty() ? "There is now no system message.\n" : "The system message is set.\n");
    return {};
  }

  Status think(const std::string& word) {
    if (!set_thinking_to(word.empty() ? "on" : word, arguments_)) return bad_usage("/think takes {}", kThinkingWords);
    tell(loaded_.model.details().thinks ? fmt::format("Thinking is {}.\n", word.empty() ? "on" : word)
                                        : "This model's template knows of no thinking.\n");
    return {};
  }

  Status save(const std::string& path) {
    if (path.empty()) return bad_usage("/save takes a file's name");
    TRY(save_chat(path, {arguments_.system, messages_}));
    tell(fmt::format("Saved {} turns to {}.\n", messages_.size() / 2, path));
    return {};
  }

  Status restore(const std::string& path) {
    if (path.empty() || path == "-") return bad_usage("/load takes a file's name");
    TRY_ASSIGN(SavedChat saved, load_chat(path));
    arguments_.system = std::move(saved.system);
    messages_ = std::move(saved.messages);
    unsent_.reset();
    tell(fmt::format("Loaded {} turns.\n", messages_.size() / 2));
    return {};
  }

  LoadedModel& loaded_;
  Arguments arguments_;
  std::vector<ChatMessage> messages_;  // in pairs
  std::optional<std::string> unsent_;  // for lack of context
  bool has_ended_ = false;
};

const std::array<Chat::Command, 9> Chat::kCommands{{
    {"/help", "", "Show this", &Chat::help},
    {"/bye", "", "Leave, as Ctrl-D does", &Chat::leave},
    {"/undo", "", "Take back the last message and its reply", &Chat::undo},
    {"/trim", "", "Forget the older half of the conversation", &Chat::trim},
    {"/clear", "", "Forget all of it", &Chat::clear},
    {"/system", "TEXT", "Set the system message, or with no text remove it", &Chat::set_system},
    {"/think", "[HOW]", "Think before answering: on, off, or an effort such as high", &Chat::think},
    {"/save", "FILE", "Save the conversation", &Chat::save},
    {"/load", "FILE", "Go on with a saved one", &Chat::restore},
}};

}  // namespace

Status chat(const Arguments& arguments) {
  // A first message is tried, so that a missing template is found before the weights load.
  const auto guard = [&](const Model& model, const Plan& plan) -> Status {
    TRY_ASSIGN(ChatTurn turn, ChatTurn::prepare(model, arguments, {}, "Hello"));
    return check_request(plan, turn.request());
  };
  const InterruptGuard until_saved;
  TRY_ASSIGN(LineEditor editor, LineEditor::open());
  TRY_ASSIGN(LoadedModel loaded, load(arguments, arguments.options, guard));
  if (!arguments.quiet) tell("/help lists the commands, and /bye leaves.\n");
  Chat chat(loaded, arguments);
  while (!chat.has_ended() && !asked_to_end() && std::ferror(stdout) == 0) {
    // A paste is copied several times on its way to the tokenizer.
    Result<std::optional<LineEditor::Message>> message = editor.read(Bytes((heap_limit() - heap_in_use()).count() / 8));
    if (message.ok() && !*message) break;
    const Status status = message.ok() ? chat.take(**std::move(message)) : message.error();
    if (!status.ok()) tell(fmt::format("plimsoll: {}\n", server::in_flags(status.error().message)));
  }
  loaded.engine.flush();
  return {};
}

}  // namespace plimsoll::cli

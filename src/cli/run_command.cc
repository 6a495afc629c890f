#include <unistd.h>

#include "base/errors.h"
#include "cli/answer.h"
#include "cli/chat.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/prompt.h"
#include "cli/signals.h"
#include "cli/terminal.h"

namespace plimsoll::cli {

Status run_command(const Arguments& arguments) {
  if (arguments.quiet) hide_progress();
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

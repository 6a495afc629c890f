#include "cli/reasoning.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "cli/loading.h"
#include "cli/prompt.h"

namespace plimsoll::cli {

Result<Problem> given_problem(const Model& model, const Arguments& arguments, std::optional<std::string>& text) {
  Result<Problem> problem = cancelled();
  TRY(before_loading(model, arguments.options, [&]() -> Status {
    if (!text) {
      TRY_ASSIGN(text, read_prompt(arguments));
    }
    std::vector<Message> messages;
    if (arguments.system) messages.push_back({"system", *arguments.system});
    messages.push_back({"user", *text});
    problem = Problem::prepare(model, messages, *arguments.reason);
    return {};
  }));
  return problem;
}

JsonObject guards_as_json(const Problem& problem, const MemoryDecision& memory) {
  const ReasonSettings& settings = problem.settings();
  const ReasonContext context = problem.context();
  return JsonObject()
      .count("rounds", settings.rounds)
      .count("parallel", settings.parallel)
      .count("subsample", *settings.subsample)
      .count("chunk_tokens", settings.chunk_tokens)
      .count("tail_tokens", *settings.tail_tokens)
      .count("prompt_tokens", context.prompt)
      .count("template_tokens", context.wording)
      .count("context_tokens", context.total())
      .flag("fits", memory.fits)
      .count("width", memory.width)
      .flag("serial", memory.serial)
      .bytes("estimate_bytes", memory.estimate)
      .bytes("limit_bytes", memory.limit)
      .bytes("threshold_bytes", memory.threshold);
}

std::string describe_rounds(const Problem& problem, const MemoryDecision& memory) {
  const ReasonSettings& settings = problem.settings();
  const auto counted = [](uint32_t count, const char* noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  return fmt::format("{} of {}, {} at a time{}", counted(settings.rounds, "round"), counted(settings.parallel, "trace"),
                     memory.width, memory.fits && memory.width < *settings.width ? ", as memory allows no more" : "");
}

}  // namespace plimsoll::cli

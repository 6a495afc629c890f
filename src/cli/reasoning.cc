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

void write_guards(JsonWriter& json, const Problem& problem, const MemoryDecision& memory) {
  const ReasonSettings& settings = problem.settings();
  const ReasonContext context = problem.context();
  json.object()
      .field("rounds", settings.rounds)
      .field("parallel", settings.parallel)
      .field("subsample", *settings.subsample)
      .field("chunk_tokens", settings.chunk_tokens)
      .field("tail_tokens", *settings.tail_tokens)
      .field("prompt_tokens", context.prompt)
      .field("template_tokens", context.wording)
      .field("context_tokens", context.total())
      .field("fits", memory.fits)
      .field("width", memory.width)
      .field("serial", memory.serial)
      .field("estimate_bytes", memory.estimate)
      .field("limit_bytes", memory.limit)
      .field("threshold_bytes", memory.threshold)
      .end();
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

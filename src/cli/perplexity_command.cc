#include <fmt/base.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/prompt.h"
#include "cli/terminal.h"

namespace plimsoll::cli {
namespace {

// The window changes the result, so it is what a machine with memory to spare would choose.
Result<uint32_t> choose_window(const Model& model, Options options, size_t scored) {
  if (options.context) return *options.context;
  options.memory = options.machine_memory = GiB(1 << 20);
  TRY_ASSIGN(const Plan roomy, make_plan(model, options));
  return static_cast<uint32_t>(std::min<size_t>(*roomy.options.context, scored));
}

Result<Plan> plan_scoring(const Model& model, const Arguments& arguments, std::vector<Token>& tokens) {
  Options options = arguments.options;
  if (tokens.empty()) {
    TRY(before_loading(model, options, [&]() -> Status {
      TRY_ASSIGN(const std::string text, read_lines(*arguments.prompt_file));
      TRY_ASSIGN(tokens, model.vocabulary().raw_prompt(text));
      tokens.shrink_to_fit();
      return {};
    }));
  }
  if (tokens.size() < 2) return bad_usage("perplexity needs at least two tokens, and the text has {}", tokens.size());
  options.host_heap = Bytes(sizeof(Token)) * tokens.size();
  TRY_ASSIGN(options.context, choose_window(model, options, tokens.size() - 1));
  return plan_process(model, options);
}

}  // namespace

// Every token but the first is scored. A text longer than the context is read in windows that start afresh.
Status perplexity_command(const Arguments& arguments) {
  std::vector<Token> tokens;
  TRY_ASSIGN(LoadedModel loaded,
             load(arguments, [&](const Model& model) { return plan_scoring(model, arguments, tokens); }));

  const size_t scored = tokens.size() - 1, context = loaded.engine.plan().options.context.value_or(1);
  double total = 0;
  ProgressLine line;
  for (size_t first = 0; first < scored; first += context) {
    Sequence sequence = loaded.engine.new_sequence();
    const auto window = std::span(tokens).subspan(first, std::min(context, scored - first));
    const Feed feed{sequence, window, static_cast<uint32_t>(window.size())};
    TRY(loaded.engine.evaluate({&feed, 1}, [&](size_t, uint32_t token, std::span<const float> logits) {
      total += log_probability(logits, tokens[first + token + 1]);
      line.show("Scoring", first + token, scored);
    }));
  }
  line.clear();

  const double perplexity = std::exp(-total / static_cast<double>(scored));
  if (!arguments.json) {
    fmt::print("perplexity {:.4f} over {} tokens, in windows of {}\n", perplexity, scored, context);
    return {};
  }
  print_object([&](JsonWriter& json) {
    json.field("perplexity", perplexity)
        .field("context", context)
        .field("planned_bytes", loaded.engine.plan().planned)
        .field("peak_bytes", peak_resident_bytes())
        .list_of("tokens", tokens);
  });
  return {};
}

}  // namespace plimsoll::cli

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
#include "engine/sampler.h"

namespace plimsoll::cli {

// Every token but the first is scored. A text longer than the context is read in windows that start afresh.
Status perplexity_command(const Arguments& arguments) {
  TRY_ASSIGN(std::optional<std::string> text, given_prompt(arguments));
  std::vector<Token> tokens;
  const auto guard = [&](const Model& model, const Plan&) -> Status {
    TRY_ASSIGN(tokens, model.vocabulary().raw_prompt(text.value_or("")));
    if (tokens.size() < 2) return bad_usage("perplexity needs at least two tokens, and the text has {}", tokens.size());
    return {};
  };
  Options options = arguments.options;
  options.host_heap = Bytes(text.value_or("").size()) * 24;  // the text, its ids, and the ids as JSON
  TRY_ASSIGN(LoadedModel loaded, load(arguments.model, options, guard));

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
    fmt::print("perplexity {:.4f} over {} tokens\n", perplexity, scored);
    return {};
  }
  JsonObject()
      .number("perplexity", perplexity)
      .list("tokens", tokens)
      .bytes("planned_bytes", loaded.engine.plan().planned)
      .bytes("peak_bytes", peak_resident_bytes())
      .print();
  return {};
}

}  // namespace plimsoll::cli

#include <cmath>
#include <list>

#include "base/errors.h"
#include "engine/engine_parts.h"

namespace plimsoll {
namespace {

using Texts = std::span<const std::vector<Token>>;

// How many of the first texts can share their steps; at least one.
size_t count_together(Runner& runner, Texts texts) {
  MemoryNeed need;
  size_t count = 0;
  for (const std::vector<Token>& text : texts) {
    need.rows += static_cast<uint32_t>(text.size());
    need.pages += runner.memory().pages().pages_for(static_cast<uint32_t>(text.size()));
    if (need.rows > runner.chunk() || !runner.memory().can_provide(need)) break;
    ++count;
  }
  return std::max<size_t>(count, 1);
}

// Each text's states are added in the order of its tokens, so its batch-mates change no bit.
Status add_states(Engine& engine, Texts texts, StepProgress progress, std::span<float> sums) {
  Runner& runner = *engine.parts().runner;
  const TextPooling pooling = *runner.spec().pooling;
  std::list<Sequence> sequences;
  std::vector<Feed> feeds;
  for (const std::vector<Token>& text : texts) {
    feeds.push_back({sequences.emplace_back(engine.new_sequence()), text,
                     pooling == TextPooling::kLast ? 1 : static_cast<uint32_t>(text.size())});
  }
  return run_chunks(runner, feeds, progress, [&](size_t text, uint32_t token, std::span<const float> state) {
    const std::span<float> sum = sums.subspan(text * state.size(), state.size());
    if (pooling != TextPooling::kFirst || token == 0) std::ranges::transform(sum, state, sum.begin(), std::plus());
  });
}

}  // namespace

void normalize(std::span<float> embedding) {
  double squares = 0;
  for (const double value : embedding) squares += value * value;
  const double length = std::sqrt(squares);
  for (float& value : embedding) value = length > 0 ? static_cast<float>(value / length) : 0;
}

Status check_text(const Plan& plan, std::span<const Token> text) {
  if (!plan.embeds) return bad_usage("this model writes text and gives no embeddings; take an embedding model");
  if (text.empty()) return bad_usage("a text to embed is empty");
  const uint32_t context = plan.options.context.value_or(0);
  if (text.size() <= context) return {};
  return does_not_fit("a text has {} tokens, and the most is {}; split it, or ask for it to be truncated", text.size(),
                      context);
}

Result<std::vector<float>> Engine::embed(Texts texts, const std::function<bool()>& keep_going) {
  Runner& runner = *parts_->runner;
  for (const std::vector<Token>& text : texts) {
    TRY(check_text(plan(), text));
    TRY(runner.check_tokens(text));
  }
  const size_t width = runner.spec().width;
  std::vector<float> rows(texts.size() * width);
  const auto progress = [&](float) { return !keep_going || keep_going(); };
  for (size_t first = 0, count = 0; first < texts.size(); first += count) {
    count = count_together(runner, texts.subspan(first));
    TRY(add_states(*this, texts.subspan(first, count), progress, std::span(rows).subspan(first * width)));
  }
  for (size_t first = 0; first < rows.size(); first += width) normalize(std::span(rows).subspan(first, width));
  return rows;
}

}  // namespace plimsoll

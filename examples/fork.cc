// Computes a text once, then continues it from each of its three likeliest next tokens, all in one batch.
#include <plimsoll/engine.h>

#include <algorithm>
#include <numeric>

#include "or_exit.h"

using plimsoll::Token;

constexpr size_t kBranches = 3, kSteps = 12;

std::vector<Token> likeliest(std::span<const float> logits, ptrdiff_t count) {
  std::vector<Token> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::partial_sort(tokens, tokens.begin() + count, std::greater(), [&](Token token) { return logits[token]; });
  return {tokens.begin(), tokens.begin() + count};
}

int main(int count, char** words) {
  if (count != 3) fail("usage: fork MODEL TEXT");
  const plimsoll::Model model = or_exit(plimsoll::Model::open(words[1]));
  plimsoll::Options options;
  options.parallel = kBranches;
  plimsoll::Engine engine = or_exit(plimsoll::Engine::load(model, options));

  const std::vector<Token> opening = or_exit(model.vocabulary().raw_prompt(words[2]));
  plimsoll::Sequence trunk = engine.new_sequence();
  const plimsoll::Feed feed{trunk, opening};
  std::vector<Token> next;
  or_exit(engine.evaluate({&feed, 1}, [&](size_t, uint32_t, auto logits) { next = likeliest(logits, kBranches); }));
  if (next.empty()) fail("the text is empty");

  std::vector<plimsoll::Sequence> branches;
  std::vector<std::string> texts(kBranches, words[2]);
  while (branches.size() < kBranches) branches.push_back(trunk.fork());
  std::cout << "each fork shares " << to_string(branches[0].memory().shared) << " and owns "
            << to_string(branches[0].memory().own) << '\n';

  for (size_t step = 0; step < kSteps; ++step) {
    const std::vector<Token> chosen = next;
    std::vector<plimsoll::Feed> feeds;
    for (size_t i = 0; i < kBranches; ++i) {
      texts[i] += model.vocabulary().piece(chosen[i]);
      feeds.push_back({branches[i], {&chosen[i], 1}});
    }
    or_exit(engine.evaluate(feeds, [&](size_t i, uint32_t, auto logits) { next[i] = likeliest(logits, 1)[0]; }));
  }
  for (const std::string& text : texts) std::cout << text << '\n';
}

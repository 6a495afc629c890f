// all_logits MODEL: reads token ids, and writes the logits after each as raw floats. For tools/oracles/divergence.py.
#include <cstdio>
#include <iostream>
#include <iterator>
#include <vector>

#include "base/errors.h"
#include "plimsoll/engine.h"

namespace plimsoll {
namespace {

Status write_logits(const char* path) {
  const std::vector<Token> tokens(std::istream_iterator<Token>(std::cin), {});
  const auto count = static_cast<uint32_t>(tokens.size());
  TRY_ASSIGN(const Model model, Model::open(path));
  TRY_ASSIGN(Engine engine, Engine::load(model, {.context = count}));
  Sequence sequence = engine.new_sequence();
  const Feed feed{sequence, tokens, count};
  return engine.evaluate({&feed, 1}, [](size_t, uint32_t, std::span<const float> logits) {
    std::fwrite(logits.data(), sizeof(float), logits.size(), stdout);
  });
}

}  // namespace
}  // namespace plimsoll

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const plimsoll::Status status = plimsoll::write_logits(argv[1]);
  if (!status.ok()) std::cerr << status.error().message << '\n';
  return status.ok() ? 0 : 1;
}

// verify_bench MODEL: what a step that verifies drafts costs, against one that decodes a token. They take turns.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <random>

#include "base/stopwatch.h"
#include "engine/engine_parts.h"

namespace plimsoll {
namespace {

Status time_steps(const char* path) {
  constexpr std::array<uint32_t, 7> kRows{1, 2, 4, 8, 16, 32, 64};
  constexpr size_t kRounds = 7;
  TRY_ASSIGN(const Model model, Model::open(path));
  TRY_ASSIGN(Engine engine, Engine::load(model, {.context = 1024, .draft = 0}));
  Runner& runner = *engine.parts().runner;
  PageTable context(runner.memory().pages(), Holder::kCaller);
  std::mt19937 random(1);
  std::array<std::array<double, kRounds>, kRows.size()> seconds{};
  for (size_t round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < kRows.size(); ++i) {
      std::vector<Token> tokens(kRows[i]);
      for (Token& token : tokens) token = static_cast<Token>(random() % model.vocabulary_size());
      const uint32_t kept = kRows[i] / 2;
      const Work work{&context, tokens, static_cast<int32_t>(context.rows()), kRows[i], {}, i > 0 ? &kept : nullptr};
      const Stopwatch stopwatch;
      TRY(runner.run({&work, 1}, Bytes(), [](float) { return true; }, [](size_t, uint32_t, std::span<const float>) {}));
      seconds[i][round] = stopwatch.seconds();
    }
  }
  for (size_t i = 0; i < kRows.size(); ++i) {
    std::ranges::sort(seconds[i]);
    const double median = seconds[i][kRounds / 2];
    fmt::print("{:2} rows: {:.1f} ms, {:.2f}x\n", kRows[i], 1000 * median, median / seconds[0][kRounds / 2]);
  }
  return {};
}

}  // namespace
}  // namespace plimsoll

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const plimsoll::Status status = plimsoll::time_steps(argv[1]);
  if (!status.ok()) fmt::print(stderr, "{}\n", status.error().message);
  return status.ok() ? 0 : 1;
}

// Each tiny model's logits against a record of them, so that no refactoring changes a bit unnoticed. A change that
// means to raises kArithmeticVersion, and takes its new lines from this test's output.
#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "store/digest.h"
#include "support/instruction_sets.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

uint64_t hash_of_logits(const std::string& name) {
  const Model model = tiny_model(name);
  Digest digest;
  for (const KvType type : {KvType::kF16, KvType::kQ8_0}) {
    Options options = roomy_options();
    options.kv_types = {type, type};
    Engine engine = must(Engine::load(model, options));
    const std::vector<float> logits = all_logits(engine, random_tokens(1, type == KvType::kF16 ? 150 : 20));
    digest = digest.then_bytes(std::as_bytes(std::span(logits)));
  }
  return digest.low;
}

class RecordedBits : public testing::TestWithParam<uint32_t> {};

TEST_P(RecordedBits, HoldForEveryTinyModel) {
  std::ifstream file(PLIMSOLL_TEST_DATA "/logits/hashes.txt");
  std::set<std::string> recorded;
  for (std::string line; std::getline(file, line);) recorded.insert(line);

  bool ran = false;
  on_each_instruction_set([&] {
    if (float_lanes() != GetParam() || std::exchange(ran, true)) return;
    for (const auto& entry : std::filesystem::directory_iterator(PLIMSOLL_TEST_MODELS)) {
      const std::string name = entry.path().filename();
      if (name.starts_with(".") || name.starts_with("split-")) continue;
      const std::string line = fmt::format("{} {} {:016x}", name, GetParam(), hash_of_logits(name));
      EXPECT_TRUE(recorded.contains(line)) << "not in hashes.txt: " << line;
    }
  });
  if (!ran) GTEST_SKIP() << "this processor has no vectors of " << GetParam() << " floats";
}

// The floats in a vector decide the order of some sums.
INSTANTIATE_TEST_SUITE_P(Logits, RecordedBits, testing::Values(8, 16), testing::PrintToStringParamName());

}  // namespace
}  // namespace plimsoll

// Each tiny model's logits against one record for all processors, so that no bit changes unnoticed. A change that
// means to raises kArithmeticVersion, and takes its new lines from this test's output.
#include <fmt/format.h>
#include <gmock/gmock.h>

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

class RecordedBits : public testing::TestWithParam<std::string_view> {
 protected:
  void TearDown() override { use_instruction_set(instruction_sets().front()); }
};

TEST_P(RecordedBits, HoldForEveryTinyModel) {
  ASSERT_TRUE(use_instruction_set(GetParam()));
  if (!fuses_products()) {
    EXPECT_THAT(must(make_plan(tiny_model("llama"), roomy_options())).warnings,
                testing::Contains(testing::HasSubstr("lacks fused multiply-add")));
    return;
  }
  std::ifstream file(PLIMSOLL_TEST_DATA "/logits/hashes.txt");
  std::set<std::string> recorded;
  for (std::string line; std::getline(file, line);) recorded.insert(line);
  for (const auto& entry : std::filesystem::directory_iterator(PLIMSOLL_TEST_MODELS)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(".") || name.starts_with("split-") || name == "beside" || name == "embedders") continue;
    const std::string line = fmt::format("{} {:016x}", name, hash_of_logits(name));
    EXPECT_TRUE(recorded.contains(line)) << "not in hashes.txt: " << line;
  }
}

INSTANTIATE_TEST_SUITE_P(Logits, RecordedBits, testing::ValuesIn(instruction_sets()),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace plimsoll

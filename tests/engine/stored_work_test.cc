// Cache entries and saved sequences outlast the version that wrote them, the draft layer, and a copy of the model.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <bit>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>

#include "engine/engine_parts.h"
#include "engine/sampler.h"
#include "support/instruction_sets.h"
#include "support/scratch_folder.h"
#include "support/sequence_twin.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

std::string contents_of(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

// The parameters are the drafts of the engine that stores, and of the one that finds.
class StoredWork : public testing::TestWithParam<std::tuple<uint32_t, uint32_t>> {
 protected:
  Engine start(uint32_t drafts, bool cached = false) const {
    Options options = roomy_options();
    options.draft = drafts;
    if (cached) options.cache_dir = scratch_.path();
    return must(Engine::load(model_, options));
  }
  Engine writer(bool cached = false) const { return start(std::get<0>(GetParam()), cached); }
  Engine reader(bool cached = false) const { return start(std::get<1>(GetParam()), cached); }

  void expect_found(Engine engine, size_t length, uint32_t cached_tokens) const {
    const Request request = sampled_request({tokens_.begin(), tokens_.begin() + length}, 12);
    const Reply reply = must(engine.generate(request));
    EXPECT_EQ(reply.cached_tokens, cached_tokens);
    EXPECT_TRUE(same_bits(reply, must(start(0).generate(request))));
  }

  void expect_to_go_on(const std::string& state) const {
    Engine engine = reader();
    Sequence sequence = engine.new_sequence();
    must(load(sequence, state));
    Logits logits;
    must(feed(engine, sequence, std::span(tokens_).subspan(100), &logits));
    const std::vector<float> whole = all_logits(engine, tokens_);
    EXPECT_TRUE(!logits.empty() && std::ranges::equal(logits, std::span(whole).last(logits.size())));
  }

  ScratchFolder scratch_;
  const std::string path_ = PLIMSOLL_TEST_MODELS "/predictable.gguf";
  const Model model_ = must(Model::open(path_));
  const std::vector<Token> tokens_ = random_tokens(1, 200);
  const std::span<const Token> half_ = std::span(tokens_).first(100);
};

INSTANTIATE_TEST_SUITE_P(WithDraftsOrNot, StoredWork, testing::Combine(testing::Values(0, 3), testing::Values(0, 3)));

TEST_P(StoredWork, ACachedPrefixIsFoundAndExtended) {
  expect_found(writer(true), 100, 0);
  Engine again = reader(true);
  must(again.generate(sampled_request({half_.begin(), half_.end()}, 12)));
  again.flush();
  EXPECT_EQ(again.statistics().cache_dir_written, Bytes());
  expect_found(reader(true), 100, 100);
  expect_found(reader(true), 200, 100);
  expect_found(writer(true), 200, 200);
}

TEST_P(StoredWork, ASavedSequenceLoads) {
  Engine engine = writer();
  Sequence sequence = engine.new_sequence();
  must(feed(engine, sequence, half_));
  expect_to_go_on(saved(sequence));
}

// Each folder of tests/data/stored has what commit 4535140 left, on SSE2, of the tokens 0 to 69: its cache entries and
// a saved sequence. They name the model's file by its inode, so the engines here take that identity from the sequence.
struct Fixture {
  const char *folder, *model;
  uint32_t drafts;  // of the engine that finds it
};

class FirstVersion : public testing::TestWithParam<Fixture> {
 protected:
  void SetUp() override { fs::copy(folder_, scratch_.path(), fs::copy_options::recursive); }

  // The saved rows were computed with other arithmetic, so what follows them is as close as an oracle's logits are.
  static void expect_to_go_on(Engine& engine, Sequence& sequence, size_t saved_tokens) {
    const std::vector<Token> tokens = first_tokens(saved_tokens + 2);
    Logits logits;
    must(feed(engine, sequence, std::span(tokens).last(2), &logits));
    const std::vector<float> whole = all_logits(engine, tokens);
    ASSERT_FALSE(logits.empty());
    const std::span expected = std::span(whole).last(logits.size());
    for (size_t i = 0; i < logits.size(); ++i) ASSERT_NEAR(logits[i], expected[i], 1e-3 * std::ranges::max(expected));
  }

  void expect_a_miss_and_then_a_hit() const {
    const Request request = sampled_request(first_tokens(70), 4);
    const Reply expected = must(must(Engine::load(model_, roomy_options())).generate(request));
    for (const uint32_t found : {0, 70}) {
      const Reply reply = must(start().generate(request));
      EXPECT_EQ(reply.cached_tokens, found);
      EXPECT_TRUE(same_bits(reply, expected));
    }
  }

  Engine start() const {
    Options options = roomy_options();
    options.draft = GetParam().drafts;
    options.cache_dir = scratch_.path();
    const Plan plan = must(make_plan(model_, options));
    std::array<char, sizeof(Digest)> bytes{};
    state_.copy(bytes.data(), bytes.size(), 24);
    const auto identity = std::bit_cast<Digest>(bytes);
    auto runner = must(Runner::load(model_, plan, must(open_disk(model_.parts().catalogue.files)), {}));
    Batcher batcher(*runner, must(Mapping::create(Bytes(sampler_scratch_bytes(model_.vocabulary_size())))),
                    must(DiskTier::open(model_, plan, identity)));
    batcher.flush();
    return Engine(std::make_unique<Engine::Parts>(std::move(runner), std::move(batcher), identity));
  }

  static std::vector<Token> first_tokens(size_t count) {
    std::vector<Token> tokens(count);
    std::iota(tokens.begin(), tokens.end(), 0);
    return tokens;
  }

  ScratchFolder scratch_;
  const std::string folder_ = std::string(PLIMSOLL_TEST_DATA "/stored/") + GetParam().folder;
  const std::string state_ = contents_of(folder_ + "/sequence");
  const Model model_ = tiny_model(GetParam().model);
};

INSTANTIATE_TEST_SUITE_P(Fixtures, FirstVersion,
                         testing::Values(Fixture{"plain", "shallow.gguf", 0}, Fixture{"plain", "shallow.gguf", 3},
                                         Fixture{"drafting", "shallow.gguf", 0}, Fixture{"drafting", "shallow.gguf", 3},
                                         Fixture{"stateful", "qwen35.gguf", 0}),
                         [](const auto& test) { return test.param.folder + std::to_string(test.param.drafts); });

TEST_P(FirstVersion, CacheEntriesAreAMissAndAreWrittenAgain) { expect_a_miss_and_then_a_hit(); }

TEST_P(FirstVersion, ASavedSequenceGoesOn) {
  Engine engine = start();
  Sequence sequence = engine.new_sequence();
  must(load(sequence, state_));
  expect_to_go_on(engine, sequence, 70);
}

// There gpt-oss's windows are rings in a state block. Its sequences have the tokens 0 to 149, which is more than a
// ring holds. `sequence2` is of version 2, by commit 41acbaf.
using WindowsAsRings = FirstVersion;

INSTANTIATE_TEST_SUITE_P(Fixtures, WindowsAsRings, testing::Values(Fixture{"windows", "gptoss.gguf", 0}));

TEST_P(WindowsAsRings, CacheEntriesAreAMissAndAreWrittenAgain) { expect_a_miss_and_then_a_hit(); }

TEST_P(WindowsAsRings, SavedSequencesLoadWhole) {
  Engine engine = start();
  const std::string second_version = contents_of(folder_ + "/sequence2");
  for (const std::string& state : {state_, second_version}) {
    Sequence sequence = engine.new_sequence();
    must(load(sequence, state));
    // Only the layout's hash, the header's, those of three pages and the state's may differ.
    const std::string again = saved(sequence);
    ASSERT_EQ(again.size(), second_version.size());
    EXPECT_LE(std::inner_product(again.begin(), again.end(), second_version.begin(), size_t{0}, std::plus(),
                                 std::not_equal_to()),
              6 * sizeof(Digest));
    expect_to_go_on(engine, sequence, 150);
  }
}

TEST(WorkFromElsewhere, MovesBetweenInstructionSetsThatFuse) {
  const Model model = tiny_model("qwen35.gguf");
  const ScratchFolder folder;
  Options options = roomy_options();
  options.cache_dir = folder.path();
  const std::vector<Token> tokens = random_tokens(1, 100);
  std::optional<std::pair<Reply, std::string>> first;
  on_each_instruction_set([&] {
    Engine engine = must(Engine::load(model, options));
    const Reply reply = must(engine.generate(sampled_request(tokens, 4)));
    EXPECT_EQ(reply.cached_tokens, first && fuses_products() ? 100 : 0);
    Sequence sequence = engine.new_sequence();
    must(feed(engine, sequence, tokens));
    if (!first) first = {reply, saved(sequence)};
    EXPECT_TRUE(!fuses_products() || (same_bits(reply, first->first) && saved(sequence) == first->second));
    must(load(sequence, first->second));
  });
}

TEST(ModelIdentity, IsThatOfTheFirstVersion) {
  const std::string path = PLIMSOLL_TEST_MODELS "/qwen3moe.gguf", file = contents_of(path);
  struct stat facts{};
  ASSERT_EQ(stat(path.c_str(), &facts), 0);
  Digest expected = Digest().then(facts.st_size, facts.st_ino, facts.st_mtim, facts.st_ctim);
  for (size_t i = 0; i < 32; ++i) {
    expected = expected.then_bytes(std::as_bytes(std::span(file).subspan((file.size() - 4096) / 31 * i, 4096)));
  }
  EXPECT_EQ(must(Engine::load(must(Model::open(path)), roomy_options())).parts().model_identity, expected);
}

TEST(ModelIdentity, ChangesWithTheArithmeticOfThatModelAlone) {
  const ScratchFolder scratch;
  Options options = roomy_options();
  options.cache_dir = scratch.path();
  const Model before = tiny_model("qwen2.gguf");
  Model::Parts parts = before.parts();
  ++parts.spec.arithmetic_version;
  const Request request = sampled_request(random_tokens(1, 10), 1);
  Engine old = must(Engine::load(before, options));
  must(old.generate(request));
  old.flush();
  Engine engine = must(Engine::load(Model(std::make_shared<Model::Parts>(std::move(parts))), options));
  EXPECT_EQ(must(engine.generate(request)).cached_tokens, 0);
  Sequence sequence = engine.new_sequence();
  EXPECT_THAT(message_of(load(sequence, saved(old.new_sequence()))), HasSubstr("another model"));
}

class SavedSequence : public testing::Test {
 protected:
  // The error, if any, of loading the state into the model at `path`.
  static std::string trouble(const std::string& state, const std::string& path) {
    Engine engine = must(Engine::load(must(Model::open(path)), roomy_options()));
    Sequence sequence = engine.new_sequence();
    const Status status = load(sequence, state);
    return status.ok() ? "" : status.error().message;
  }

  static std::string saved_by(const std::string& path) {
    Engine engine = must(Engine::load(must(Model::open(path)), roomy_options()));
    Sequence sequence = engine.new_sequence();
    must(feed(engine, sequence, random_tokens(1, 3)));
    return saved(sequence);
  }

  static void flip(const std::string& path, uint64_t offset) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(static_cast<std::streamoff>(offset)).get();
    file.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(byte ^ 1));
  }

  ScratchFolder scratch_;
  const std::string copy_ = scratch_.path() + "/copy";
};

TEST_F(SavedSequence, SurvivesACopyAndChmodButNoChangeToAnyTensor) {
  const std::string original = PLIMSOLL_TEST_MODELS "/qwen2.gguf", state = saved_by(original);
  fs::copy(original, copy_);
  EXPECT_EQ(trouble(state, copy_), "");
  fs::permissions(copy_, fs::perms::owner_all);
  EXPECT_EQ(trouble(state, copy_), "");
  const Model model = must(Model::open(original));
  for (const TensorInfo& tensor : model.parts().catalogue.tensors) {
    const uint64_t offset = tensor.offset + tensor.size / 12 * 4;
    flip(copy_, offset);
    EXPECT_THAT(trouble(state, copy_), HasSubstr("another model")) << tensor.name;
    flip(copy_, offset);
  }
}

TEST_F(SavedSequence, SurvivesACopyOfAFolderButNoOtherSetting) {
  const std::string original = PLIMSOLL_TEST_MODELS "/qwen3moe", state = saved_by(original);
  fs::copy(original, copy_);
  EXPECT_EQ(trouble(state, copy_), "");
  std::string config = contents_of(copy_ + "/config.json");
  config.insert(config.find_first_of("0123456789", config.find("rope_theta")), "1");
  std::ofstream(copy_ + "/config.json") << config;
  EXPECT_THAT(trouble(state, copy_), HasSubstr("another model"));
}

}  // namespace
}  // namespace plimsoll

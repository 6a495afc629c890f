#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "engine/engine_parts.h"
#include "support/page_cache.h"
#include "support/scratch_folder.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

void flip_byte(const fs::path& path, uintmax_t offset) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  const int byte = file.seekg(static_cast<std::streamoff>(offset)).get();
  file.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(byte ^ 1));
}

// As the kernel counts them.
uint64_t bytes_written_by_process() {
  std::ifstream file("/proc/self/io");
  std::string name;
  uint64_t count = 0;
  while (file >> name >> count) {
    if (name == "wchar:") return count;
  }
  throw std::runtime_error("/proc/self/io has no wchar");
}

std::vector<Token> joined(std::vector<Token> first, std::span<const Token> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class DiskTierTest : public testing::Test {
 protected:
  DiskTierTest() { options_.cache_dir = scratch_.path() + "/not yet/there"; }

  Engine start() const { return must(Engine::load(model_, options_)); }
  static Reply ask(Engine& engine, const std::vector<Token>& prompt) {
    Reply reply = must(engine.generate(sampled_request(prompt, 6)));
    engine.flush();
    return reply;
  }
  Reply after_restart(const std::vector<Token>& prompt) const {
    Engine engine = start();
    return ask(engine, prompt);
  }
  Reply cold(const std::vector<Token>& prompt) const {
    Options options = options_;
    options.cache_dir.reset();
    Engine engine = must(Engine::load(model_, options));
    return ask(engine, prompt);
  }

  fs::path folder() const { return fs::path(options_.cache_dir.value_or("")) / "plimsoll-prefixes"; }
  std::vector<fs::path> files() const {
    std::vector<fs::path> all{fs::directory_iterator(folder()), fs::directory_iterator()};
    std::erase(all, folder() / "index");
    return all;
  }
  Bytes stored() const {
    Bytes total;
    for (const fs::path& file : files()) total += Bytes(fs::file_size(file));
    return total;
  }
  Bytes page_entry() const { return PageLayout(model_.parts().spec, options_.kv_types).page_bytes() + KiB(4); }
  Bytes logits_entry() const { return Mapping::cost(Bytes(sizeof(float)) * model_.vocabulary_size()) + KiB(4); }

  ScratchFolder scratch_;
  Model model_ = tiny_model("qwen3moe.gguf");
  Options options_ = roomy_options();
  const std::vector<Token> prompt_ = random_tokens(1, 200);
};

class DiskTierByAttention : public DiskTierTest, public testing::WithParamInterface<std::tuple<const char*, KvType>> {};

// llama.cpp 4902
TEST_P(DiskTierByAttention, GivesTheSameBitsColdWarmHalfCachedAndRestored) {
  model_ = tiny_model(std::get<0>(GetParam()));
  options_.kv_types = {std::get<1>(GetParam()), std::get<1>(GetParam())};
  const Reply expected = cold(prompt_);
  const auto expect = [&](const Reply& reply, uint32_t cached_tokens) {
    EXPECT_TRUE(same_bits(reply, expected));
    EXPECT_EQ(reply.cached_tokens, cached_tokens);
  };
  const std::vector<Token> half = joined({prompt_.begin(), prompt_.begin() + 100}, random_tokens(2, 9));
  Engine engine = start();
  ask(engine, half);
  expect(after_restart(prompt_), 100);
  expect(ask(engine, prompt_), 200);  // half from memory, and half from what the other engine saved
  expect(ask(engine, prompt_), 200);
  expect(after_restart(prompt_), 200);

  fs::remove_all(folder());
  Engine fresh = start();
  ask(fresh, half);
  expect(ask(fresh, prompt_), 100);

  const std::vector<Token> next_turn = joined(joined(prompt_, expected.tokens), random_tokens(3, 32));
  const Reply restored = after_restart(next_turn);
  EXPECT_TRUE(same_bits(restored, cold(next_turn)));
  EXPECT_EQ(restored.cached_tokens, 205);
}

INSTANTIATE_TEST_SUITE_P(Every, DiskTierByAttention,
                         testing::Combine(testing::Values("qwen3moe.gguf", "qwen2", "glmdsa"),
                                          testing::Values(KvType::kF16, KvType::kQ8_0)));

TEST_F(DiskTierTest, ARepeatAfterARestartComputesNothing) {
  options_.prefix_entries = 0;
  for (const uint32_t length : {1, 63, 64, 65, 128}) {
    const std::vector<Token> prompt = random_tokens(length, length);
    const Reply first = must(start().generate(sampled_request(prompt, 1)));
    Engine engine = start();
    EXPECT_TRUE(same_bits(must(engine.generate(sampled_request(prompt, 1))), first));
    engine.flush();
    EXPECT_EQ(engine.statistics().computed_tokens, 0) << length;
    EXPECT_EQ(engine.statistics().cache_dir_written, Bytes());
  }
}

TEST_F(DiskTierTest, AShorterPromptComputesOnlyItsLastToken) {
  after_restart(prompt_);
  for (const uint32_t length : {2, 64, 65, 130}) {
    const std::vector<Token> prompt(prompt_.begin(), prompt_.begin() + length);
    const Reply reply = after_restart(prompt);
    EXPECT_EQ(reply.cached_tokens, length - 1);
    EXPECT_TRUE(same_bits(reply, cold(prompt)));
  }
}

TEST_F(DiskTierTest, RestoresAFullContextInTheLeastMemory) {
  options_.context = 256;
  options_ = tight(model_, options_);
  const std::vector<Token> prompt = random_tokens(4, 250);
  const Reply first = after_restart(prompt);
  Engine engine = start();
  ask(engine, prompt_);
  const Reply second = ask(engine, prompt);
  EXPECT_TRUE(same_bits(second, first));
  EXPECT_GE(second.cached_tokens, 249);
  const Statistics now = engine.statistics();
  EXPECT_LE(now.context + now.prefixes + now.scratch + now.experts, engine.plan().pool);
}

TEST_F(DiskTierTest, APausedRequestResumesFromDisk) {
  options_.context = 1300;
  options_.prefix_entries = 0;
  const auto request = [](uint32_t seed) { return sampled_request(random_tokens(seed, 20), 1270); };
  Options one_at_a_time = options_;
  one_at_a_time.cache_dir.reset();
  const Reply expected = must(must(Engine::load(model_, one_at_a_time)).generate(request(2)));

  options_.context = 2400;
  options_.parallel = 2;
  options_ = tight(model_, options_);
  Engine engine = start();
  must(engine.submit(request(1), [](const Result<Reply>&) {}));
  EXPECT_TRUE(same_bits(must(engine.generate(request(2))), expected));
  EXPECT_GT(engine.statistics().pauses, 0);
  EXPECT_EQ(engine.statistics().computed_tokens, 2 * (20 + 1269));
}

TEST_F(DiskTierTest, OneChangedWeightIsAnotherModel) {
  const std::string path = scratch_.path() + "/model.gguf";
  fs::copy(PLIMSOLL_TEST_MODELS "/qwen3moe.gguf", path);
  model_ = must(Model::open(path));
  after_restart(prompt_);
  ASSERT_EQ(after_restart(prompt_).cached_tokens, 200);
  const fs::file_time_type modified = fs::last_write_time(path);
  flip_byte(path, fs::file_size(path) - 5000);
  fs::last_write_time(path, modified);
  model_ = must(Model::open(path));
  EXPECT_EQ(after_restart(prompt_).cached_tokens, 0);
}

TEST_F(DiskTierTest, OtherKvTypesMiss) {
  for (const KvTypes types : {KvTypes{KvType::kF16, KvType::kQ8_0}, KvTypes{KvType::kQ8_0, KvType::kF16}}) {
    options_.kv_types = types;
    EXPECT_EQ(after_restart(random_tokens(1, 10)).cached_tokens, 0);
  }
}

TEST_F(DiskTierTest, DamagedEntriesMissAndAreWrittenAgain) {
  const Reply expected = after_restart(prompt_);
  const std::vector<fs::path> entries = files();
  ASSERT_EQ(entries.size(), 5);
  for (size_t i = 0; i < entries.size(); ++i) {
    const fs::path &entry = entries[i], &other = entries[(i + 1) % entries.size()];
    const uintmax_t size = fs::file_size(entry);
    for (const uintmax_t offset : {0UL, 8UL, 12UL, 15UL, 16UL, 5000UL, size - 1, size, size + 1}) {
      if (offset < size) flip_byte(entry, offset);
      if (offset == size) fs::resize_file(entry, size / 2);
      if (offset > size) fs::copy(other, entry, fs::copy_options::overwrite_existing);
      const Reply reply = after_restart(prompt_);
      EXPECT_TRUE(same_bits(reply, expected));
      EXPECT_LT(reply.cached_tokens, 200) << offset;
      EXPECT_EQ(after_restart(prompt_).cached_tokens, 200) << offset;
    }
  }
}

// MTPLX 144
TEST_F(DiskTierTest, WritesGrowWithTheNewTokensOnly) {
  Model::Parts parts = model_.parts();
  parts.spec.max_context = 5120;
  model_ = Model(std::make_shared<Model::Parts>(std::move(parts)));
  options_.context = 5120;
  for (const bool on_disk : {true, false}) {
    if (!on_disk) options_.cache_dir.reset();
    Engine engine = start();
    std::vector<Token> conversation;
    for (uint32_t turn = 0; turn < 50; ++turn) {
      const uint64_t before = bytes_written_by_process();
      conversation = joined(conversation, random_tokens(turn, 94));
      conversation = joined(conversation, ask(engine, conversation).tokens);
      const Bytes written(bytes_written_by_process() - before);
      ASSERT_GE(written, on_disk ? page_entry() : Bytes());
      ASSERT_LE(written, on_disk ? page_entry() * 3 + logits_entry() + KiB(1) : Bytes());  // with the ledger
    }
    if (on_disk) {
      EXPECT_EQ(stored(), page_entry() * 79 + logits_entry() * 50);
    }
  }
}

// omlx 1656
TEST_F(DiskTierTest, AFullDiskCostsOneWarning) {
  after_restart(prompt_);
  const std::vector<Token> longer = joined(prompt_, random_tokens(5, 200)), other = random_tokens(6, 100);
  Engine engine = start();
  std::vector<std::string> warnings;
  engine.on_warning([&](std::string_view message) { warnings.emplace_back(message); });

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full{page_entry().count() - 1000, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &full);
  const Result<Reply> first = engine.generate(sampled_request(longer, 6));
  const Result<Reply> second = engine.generate(sampled_request(other, 6));
  engine.flush();
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_TRUE(same_bits(must(first), cold(longer)));
  EXPECT_TRUE(same_bits(must(second), cold(other)));
  EXPECT_THAT(warnings, testing::ElementsAre(HasSubstr("Options::cache_dir")));
  EXPECT_FALSE(fs::exists(folder() / "unfinished.prefix"));
  EXPECT_EQ(after_restart(prompt_).cached_tokens, 200);
  ask(engine, other);
  EXPECT_EQ(after_restart(other).cached_tokens, 100);
}

TEST_F(DiskTierTest, EvictsTheLeastRecentlyUsedChainFromItsEnd) {
  options_.cache_dir_size = page_entry() * 8 + logits_entry() * 3;
  const std::vector<Token> second = random_tokens(7, 200), third = random_tokens(8, 100);
  for (const std::vector<Token>& prompt : {prompt_, second, prompt_, third}) {
    after_restart(prompt);
    EXPECT_LE(stored(), *options_.cache_dir_size);
  }
  EXPECT_EQ(after_restart(prompt_).cached_tokens, 200);
  EXPECT_EQ(after_restart(second).cached_tokens, 128);

  options_.cache_dir_size = page_entry() * 3;
  const std::vector<Token> too_long = random_tokens(9, 400);
  after_restart(too_long);
  EXPECT_LE(stored(), *options_.cache_dir_size);
  EXPECT_EQ(after_restart(too_long).cached_tokens, 192);
}

TEST_F(DiskTierTest, IsPrivateAndLeavesNothingInThePageCache) {
  const bool can_tell = evict(scratch_.write("probe", "x"));
  after_restart(prompt_);
  ASSERT_EQ(after_restart(prompt_).cached_tokens, 200);
  EXPECT_EQ(fs::status(folder()).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(folder() / "index").permissions(), fs::perms::owner_all);
  for (const fs::path& file : files()) {
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    EXPECT_TRUE(!can_tell || cached_pages(file) == 0);
  }
}

TEST_F(DiskTierTest, TouchesOnlyItsOwnFiles) {
  after_restart(prompt_);
  const fs::path notes = folder() / "notes.prefix", link = folder() / (std::string(64, 'a') + ".prefix");
  std::ofstream(notes) << "mine";
  fs::create_symlink("notes.prefix", link);
  options_.cache_dir_size = Bytes();
  after_restart(prompt_);
  EXPECT_THAT(files(), testing::UnorderedElementsAre(notes, link));
}

TEST_F(DiskTierTest, RefusesAFolderThatItCannotMake) {
  options_.cache_dir = scratch_.write("a file", "x");
  const Result<Engine> engine = Engine::load(model_, options_);
  ASSERT_FALSE(engine.ok());
  EXPECT_THAT(engine.error().message, HasSubstr("Not a directory; choose another Options::cache_dir"));
}

// Two processes share a folder that is too small for them, and are killed wherever they happen to be.
TEST_F(DiskTierTest, SurvivesTwoWritersAndTheirDeaths) {
  options_.cache_dir_size = page_entry() * 7;
  options_.prefix_entries = 0;
  std::vector<std::pair<std::vector<Token>, Reply>> cases;
  cases.reserve(4);
  for (uint32_t seed = 0; seed < 4; ++seed)
    cases.emplace_back(random_tokens(seed, 130), cold(random_tokens(seed, 130)));

  std::array<int, 2> verdicts{};
  const auto work = [&](size_t turn) {
    Result<Engine> engine = Engine::load(model_, options_);
    for (bool good = engine.ok(); good; ++turn) {
      const auto& [prompt, expected] = cases[turn % cases.size()];
      const auto report = [&](const Result<Reply>& reply) {
        good = reply.ok() && same_bits(*reply, expected);
        CHECK(write(verdicts[1], &good, 1) == 1);  // the saving comes next
      };
      CHECK(engine->submit(sampled_request(prompt, 6), report).ok());
      while (engine->step()) continue;
    }
    _exit(1);
  };
  for (int round = 0; round < 8; ++round) {
    ASSERT_EQ(pipe(verdicts.data()), 0);
    std::array<pid_t, 2> children{};
    for (size_t i = 0; i < children.size(); ++i) {
      children[i] = fork();
      ASSERT_GE(children[i], 0);
      if (children[i] == 0) work(i);
    }
    close(verdicts[1]);
    for (int replies = 0; replies < 3 + round; ++replies) {
      bool good = false;
      EXPECT_TRUE(read(verdicts[0], &good, 1) == 1 && good);
    }
    for (const pid_t child : children) kill(child, SIGKILL);
    for (const pid_t child : children) waitpid(child, nullptr, 0);
    close(verdicts[0]);
    EXPECT_LE(stored(), *options_.cache_dir_size);
  }
  for (const auto& [prompt, expected] : cases) {
    EXPECT_TRUE(same_bits(after_restart(prompt), expected));
    EXPECT_EQ(after_restart(prompt).cached_tokens, 130);
  }
}

}  // namespace
}  // namespace plimsoll

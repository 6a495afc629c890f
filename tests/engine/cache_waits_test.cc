// The engine goes on while the cache folder is locked or hangs, and still saves what it has computed.
#include <gmock/gmock.h>
#include <sys/file.h>

#include <csignal>
#include <filesystem>

#include "engine/engine_parts.h"
#include "support/scratch_folder.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

class CacheWaits : public testing::Test {
 protected:
  CacheWaits() {
    options_.cache_dir = scratch_.path();
    options_.parallel = 2;
  }

  // Unless a test lowers its timeout, an engine that waits for the folder does so for good.
  Engine start() const {
    Engine engine = must(Engine::load(model_, options_));
    timeout(engine) = 1h;
    return engine;
  }
  static CacheThread::Duration& timeout(Engine& engine) { return engine.parts().batcher.disk_tier()->timeout; }
  uint32_t found(const Request& request) const { return must(start().generate(request)).cached_tokens; }
  Reply cold(const Request& request) const {
    return must(must(Engine::load(model_, roomy_options())).generate(request));
  }

  Descriptor lock_folder() const {
    fs::create_directory(folder_);
    Descriptor folder(open(folder_.c_str(), O_RDONLY));
    CHECK(flock(folder.number(), LOCK_EX) == 0);
    return folder;
  }

  // Opening a leased file blocks until the lease ends. Empty if the file system has no leases.
  std::vector<Descriptor> hang_entries() const {
    std::vector<Descriptor> leases;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      if (!entry.is_regular_file()) continue;
      const int file = leases.emplace_back(open(entry.path().c_str(), O_RDONLY)).number();
      if (fcntl(file, F_SETSIG, SIGURG) != 0 || fcntl(file, F_SETLEASE, F_WRLCK) != 0) return {};
    }
    return leases;
  }

  ScratchFolder scratch_;
  const fs::path folder_ = fs::path(scratch_.path()) / "plimsoll-prefixes";
  Model model_ = tiny_model("qwen3moe.gguf");
  Options options_ = roomy_options();
  const Request first_ = sampled_request(random_tokens(1, 100), 3), second_ = sampled_request(random_tokens(2, 100), 3);
};

TEST_F(CacheWaits, RequestsGoOnWhileTheFolderIsLockedAndAreSavedAfterwards) {
  found(first_);
  Descriptor lock = lock_folder();
  Engine engine = start();
  EXPECT_EQ(must(engine.generate(first_)).cached_tokens, 100);
  EXPECT_TRUE(same_bits(must(engine.generate(second_)), cold(second_)));
  EXPECT_EQ(engine.statistics().cache_dir_written, Bytes());
  lock = Descriptor();
  engine.flush();
  EXPECT_EQ(found(second_), 100);
}

TEST_F(CacheWaits, SavesThatCannotBeWrittenGiveWayToRequests) {
  for (const char* name : {"qwen3moe.gguf", "qwen35"}) {
    model_ = tiny_model(name);
    options_.memory.reset();
    options_.context = 128;
    options_ = tight(model_, options_);
    const Descriptor lock = lock_folder();
    Engine engine = start();
    std::vector<std::string> warnings;
    engine.on_warning([&](std::string_view message) { warnings.emplace_back(message); });
    for (uint32_t seed = 0; seed < 4; ++seed) {
      const Request request = sampled_request(random_tokens(seed, 120), 3);
      EXPECT_TRUE(same_bits(must(engine.generate(request)), cold(request)));
      const Statistics now = engine.statistics();
      EXPECT_LE(now.context + now.prefixes + now.scratch + now.experts, engine.plan().pool);
    }
    EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr("locked by another process")));
    timeout(engine) = 10ms;
  }
}

TEST_F(CacheWaits, AReadThatHangsHoldsUpNoRunningRequestAndItsOwnOnlyForAWhile) {
  found(first_);
  const std::vector<Descriptor> leases = hang_entries();
  if (leases.empty()) GTEST_SKIP() << "no leases on this file system";
  Engine engine = start();
  std::optional<Reply> running, held;
  const Request longer = sampled_request({255, 254}, 40);
  must(engine.submit(longer, [&](Result<Reply> reply) { running = must(std::move(reply)); }));
  while (engine.statistics().computed_tokens == 0) engine.step();
  must(engine.submit(first_, [&](Result<Reply> reply) { held = must(std::move(reply)); }));
  while (!running) engine.step();
  EXPECT_TRUE(same_bits(*running, cold(longer)));
  EXPECT_FALSE(held);

  timeout(engine) = 10ms;
  while (engine.step()) continue;
  EXPECT_EQ(held->cached_tokens, 0);
  EXPECT_TRUE(same_bits(*held, cold(first_)));
  EXPECT_TRUE(same_bits(must(engine.generate(second_)), cold(second_)));
}

TEST_F(CacheWaits, AStreamOfLookupsDoesNotHoldAPromptBack) {
  options_.parallel = 64;
  options_.chunk = 80;
  Engine engine = start();
  bool done = false;
  must(engine.submit(first_, [&](const Result<Reply>& reply) { done = reply.ok(); }));
  for (Token token = 0; token < 250 && !done; ++token) {
    std::ignore = engine.submit(sampled_request({token}, 1), [](const Result<Reply>&) {});
    engine.step();
  }
  EXPECT_TRUE(done);
}

TEST_F(CacheWaits, WhatWasComputedIsSavedOnCancelAndWithTheEngine) {
  options_.chunk = 40;
  for (const char* name : {"qwen3moe.gguf", "qwen35"}) {
    model_ = tiny_model(name);
    for (const bool cancels : {true, false}) {
      const Request& request = cancels ? first_ : second_;
      {
        Engine engine = start();
        const RequestId id = must(engine.submit(request, [](const Result<Reply>&) {}));
        while (engine.statistics().computed_tokens < 80) engine.step();
        if (cancels) engine.cancel(id);
      }
      const Reply reply = must(start().generate(request));
      EXPECT_EQ(reply.cached_tokens, 80) << name << cancels;
      EXPECT_TRUE(same_bits(reply, cold(request)));
    }
  }
}

TEST_F(CacheWaits, TheRowsOfAStepThatAnExceptionEndedAreNotSaved) {
  Request request = first_;
  request.keep_going = [](uint32_t done) { return done == 0 ? true : throw std::runtime_error("from the caller"); };
  EXPECT_THROW(std::ignore = start().generate(request), std::runtime_error);
  EXPECT_TRUE(same_bits(must(start().generate(first_)), cold(first_)));
}

}  // namespace
}  // namespace plimsoll

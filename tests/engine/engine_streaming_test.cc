// The engine on a disk that misbehaves, and its use of the heap.
#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>
#include <set>

#include "base/search.h"
#include "engine/engine_parts.h"
#include "support/faulty_disk.h"
#include "support/test_engine.h"

namespace {
std::atomic<uint64_t> allocations{0};
}

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace plimsoll {
namespace {

struct FaultyEngine {
  FaultyEngine(const Model& model, const Options& options, Faults faults) {
    auto faulty = std::make_unique<FaultyDisk>(must(open_disk(model.parts().catalogue.files)), std::move(faults));
    disk = faulty.get();
    engine = load_engine(model, must(make_plan(model, options)), std::move(faulty));
  }

  FaultyDisk* disk;
  Result<Engine> engine = cancelled();
};

TEST(Streaming, TheOrderOfReadsChangesNoBit) {
  const Model model = tiny_model("quantized.gguf");
  const Request request = sampled_request(random_tokens(1, 150), 20);
  const Reply resident = must(must(Engine::load(model, roomy_options())).generate(request));
  for (const uint64_t seed : {0, 1, 2}) {
    FaultyEngine streamed(model, tight(model, roomy_options(), MiB(4) * seed), {.seed = seed});
    EXPECT_TRUE(same_bits(must(streamed.engine->generate(request)), resident));
    EXPECT_LT(streamed.engine->statistics().expert_hit_rate(), 0.9);
  }
}

TEST(Streaming, EveryReadFailsOnceAndNothingIsLost) {
  const Model model = tiny_model("qwen3moe.gguf");
  const Options options = tight(model, {.context = 64, .threads = 1});
  const Request request = sampled_request(random_tokens(1, 3), 3);
  const Reply expected = must(must(Engine::load(model, roomy_options())).generate(request));
  int failed_loads = 0, failed_replies = 0, failed_guesses = 0;
  for (uint64_t n = 0;; ++n) {
    FaultyEngine faulty(model, options, {.seed = n, .fail_at = n});
    if (!faulty.engine.ok()) {
      EXPECT_THAT(faulty.engine.error().message, testing::HasSubstr("injected fault"));
      ++failed_loads;
      continue;
    }
    const Result<Reply> reply = faulty.engine->generate(request);
    EXPECT_EQ(faulty.disk->in_flight(), 0);
    EXPECT_EQ(faulty.engine->parts().runner->experts().pinned(), 0);
    EXPECT_EQ(faulty.engine->statistics().context, Bytes());
    if (reply.ok()) {
      EXPECT_TRUE(same_bits(*reply, expected));
      if (!faulty.disk->fired()) break;
      ++failed_guesses;
    } else {
      EXPECT_THAT(reply.error().message, testing::HasSubstr("injected fault"));
      EXPECT_TRUE(same_bits(must(faulty.engine->generate(request)), expected));
      ++failed_replies;
    }
  }
  EXPECT_GT(failed_loads, 10);
  EXPECT_GT(failed_replies, 10);
  EXPECT_GT(failed_guesses, 0);
}

TEST(Streaming, AFailedReadOfTheNgramTableFailsOnlyItsRequest) {
  const Model model = tiny_model("qwen4exp");
  const Request request = sampled_request(random_tokens(1, 40), 2);  // more rows than the reader has buffers
  const Reply expected = must(must(Engine::load(model, roomy_options())).generate(request));
  // All else is resident, so each read after loading is the table's.
  const uint64_t loading = FaultyEngine(model, roomy_options(), {}).disk->submitted();
  for (const uint64_t n : {0, 1, 63, 64, 159, 160}) {
    FaultyEngine faulty(model, roomy_options(), {.seed = n, .fail_at = loading + n});
    const Result<Reply> reply = faulty.engine->generate(request);
    EXPECT_THAT(reply.ok() ? "" : reply.error().message, testing::HasSubstr("injected fault")) << n;
    EXPECT_EQ(faulty.disk->in_flight(), 0);
    EXPECT_TRUE(same_bits(must(faulty.engine->generate(request)), expected));
  }
}

TEST(Streaming, EveryReadComesLastOnceAndNoBitChanges) {
  const Model model = tiny_model("qwen3moe.gguf");
  const Options options = tight(model, {.context = 64, .threads = 1}, KiB(512));
  const Request request = sampled_request(random_tokens(1, 30), 2);
  const Reply expected = must(must(Engine::load(model, roomy_options())).generate(request));
  for (uint64_t n = 0;; ++n) {
    FaultyEngine slow(model, options, {.seed = n, .delay_at = n});
    EXPECT_TRUE(same_bits(must(slow.engine->generate(request)), expected));
    ASSERT_EQ(slow.disk->in_flight(), 0);
    if (slow.disk->submitted() > n) continue;
    EXPECT_GT(n, 50);
    break;
  }
}

// Two requests that share each of their steps.
class BatchMates : public testing::TestWithParam<const char*> {
 protected:
  std::vector<Result<Reply>> run_together(FaultyEngine& faulty) const {
    std::vector<Result<Reply>> replies(requests_.size(), cancelled());
    for (size_t i = 0; i < requests_.size(); ++i) {
      must(faulty.engine->submit(requests_[i], [&replies, i](Result<Reply> reply) { replies[i] = std::move(reply); }));
    }
    while (faulty.engine->step()) continue;
    EXPECT_EQ(faulty.disk->in_flight(), 0);
    EXPECT_EQ(faulty.engine->parts().runner->experts().pinned(), 0);
    EXPECT_EQ(faulty.engine->statistics().context, Bytes());
    return replies;
  }

  struct Alone {
    Reply reply;
    std::set<uint64_t> offsets_read;
  };
  Alone run_alone(const Request& request) const {
    Alone alone;
    const auto note = [&](const Read& read) {
      alone.offsets_read.insert(read.offset);
      return false;
    };
    alone.reply = must(FaultyEngine(model_, options_, {.is_bad = note}).engine->generate(request));
    return alone;
  }

  const Model model_ = tiny_model(GetParam());
  const Options options_ = tight(model_, {.context = 128, .parallel = 2, .threads = 1}, KiB(512));
  const std::array<Request, 2> requests_{sampled_request({1, 2}, 3), sampled_request({3}, 3)};
  const std::array<Alone, 2> alone_{run_alone(requests_[0]), run_alone(requests_[1])};
};

// A stateful model's jobs lose their state in a failed step, and go back to a snapshot.
INSTANTIATE_TEST_SUITE_P(Every, BatchMates, testing::Values("qwen3moe.gguf", "qwen35moe.gguf"));

TEST_P(BatchMates, FailOnlyIfTheyNeedWhatCannotBeRead) {
  std::set<uint64_t> offsets = alone_[0].offsets_read;
  offsets.insert(alone_[1].offsets_read.begin(), alone_[1].offsets_read.end());
  int lone_failures = 0;
  for (const uint64_t bad : offsets) {
    const Faults faults{.is_bad = [&](const Read& read) { return read.offset == bad; }};
    FaultyEngine faulty(model_, options_, faults);
    if (!faulty.engine.ok()) continue;
    const std::vector<Result<Reply>> replies = run_together(faulty);
    for (size_t i = 0; i < replies.size(); ++i) {
      // Some of what it read alone was only a guess.
      const bool needs_it = alone_[i].offsets_read.contains(bad) &&
                            !FaultyEngine(model_, options_, faults).engine->generate(requests_[i]).ok();
      ASSERT_EQ(replies[i].ok(), !needs_it) << "request " << i << ", offset " << bad;
      EXPECT_TRUE(!replies[i].ok() || same_bits(*replies[i], alone_[i].reply));
    }
    lone_failures += replies[0].ok() != replies[1].ok();
  }
  EXPECT_GT(lone_failures, 10);
}

TEST_P(BatchMates, OutliveAReadThatFailsOnce) {
  int faults = 0;
  for (uint64_t n = 0;; ++n) {
    FaultyEngine faulty(model_, options_, {.seed = n, .fail_at = n});
    if (!faulty.engine.ok()) continue;
    const std::vector<Result<Reply>> replies = run_together(faulty);
    for (size_t i = 0; i < replies.size(); ++i) EXPECT_TRUE(same_bits(must(replies[i]), alone_[i].reply));
    if (!faulty.disk->fired()) break;
    ++faults;
  }
  EXPECT_GT(faults, 10);
}

TEST(Streaming, AChunkReadsEachExpertOnce) {
  const Model model = tiny_model("quantized.gguf");
  Options options = roomy_options();
  options.expert_cache = Bytes(must(make_plan(model, options)).experts.count() / 4);
  options.context = 4096;
  Engine engine = must(Engine::load(model, options));
  const Bytes loaded = engine.statistics().read;
  all_logits(engine, random_tokens(1, 500));
  EXPECT_GT(engine.statistics().read - loaded, *options.expert_cache * 2);
  EXPECT_LE(engine.statistics().read - loaded, engine.plan().experts);
}

void expect_a_step_without_the_heap(const std::string& name, uint32_t rows) {
  const Model model = tiny_model(name);
  Options options = roomy_options();
  options.threads = 2;
  options.context = 4096;
  options.host_heap = kHeapForParsing;
  options.memory = must(make_plan(model, options)).full_dense_memory - Bytes(1);
  Engine engine = must(Engine::load(model, options));
  Runner& runner = *engine.parts().runner;
  PageTable context(runner.memory().pages(), Holder::kCaller);
  const std::vector<Token> tokens =
      random_tokens(1, largest_that(rows, [&](uint32_t count) {
                      return runner.memory().can_provide({count, context.pages_to_append(count)});
                    }));
  ASSERT_GT(2 * tokens.size(), rows) << name;
  const Work work{&context, tokens, 0, 2};
  // With all else taken, every weight streams.
  const Bytes rest = KiB(largest_that(
      1 << 20, [&](uint32_t size) { return runner.memory().can_provide(need_of({&work, 1}, KiB(size))); }));
  std::optional<uint64_t> at_first_layer;
  uint64_t at_logits = 0;
  const auto progress = [&](float) {
    at_first_layer = at_first_layer.value_or(allocations);
    return true;
  };
  must(runner.run({&work, 1}, rest, progress,
                  [&](size_t, uint32_t, std::span<const float>) { at_logits = allocations; }));
  EXPECT_GT(at_logits, 0);
  EXPECT_EQ(at_first_layer, at_logits) << name;
  EXPECT_FALSE(runner.dense().holds_all()) << name;

  context.truncate(0);
  at_first_layer.reset();
  must(must(Span::begin(runner, {&work, 1}, 2))
           ->advance(
               Bytes(), progress, [] { return false; },
               [&](size_t, uint32_t, std::span<const float>) { at_logits = allocations; }));
  EXPECT_EQ(at_first_layer, at_logits) << name << " in a span";
}

TEST(Streaming, DenseWeightsOutliveAnyReadThatFailsOnceOrComesLast) {
  const Model model = tiny_model("qwen3.gguf");
  const Options options = tight(model, {.context = 64, .threads = 1, .host_heap = kHeapForParsing}, KiB(64));
  const Request request = sampled_request(random_tokens(1, 3), 3);
  const Reply expected = must(must(Engine::load(model, roomy_options())).generate(request));
  int survived = 0;
  for (uint64_t n = 0;; ++n) {
    FaultyEngine faulty(model, options, {.seed = n, .fail_at = n, .delay_at = n + 1});
    if (!faulty.engine.ok()) continue;
    ASSERT_FALSE(faulty.engine->parts().runner->dense().holds_all());
    const Result<Reply> reply = faulty.engine->generate(request);
    EXPECT_THAT(reply.ok() ? "injected fault" : reply.error().message, testing::HasSubstr("injected fault"));
    EXPECT_TRUE(same_bits(reply.ok() ? *reply : must(faulty.engine->generate(request)), expected)) << n;
    if (!faulty.disk->fired()) break;
    survived += reply.ok() ? 1 : 0;
  }
  EXPECT_GT(survived, 10) << "what was only read ahead is read again";
}

TEST(Streaming, AForwardStepNeverUsesTheHeap) {
  expect_a_step_without_the_heap("quantized.gguf", 9);
  expect_a_step_without_the_heap("glmdsa_colibri", 30);  // beyond its index_topk
  for (const char* name : {"qwen4exp", "glm5next", "deepseek4", "inkling2"}) expect_a_step_without_the_heap(name, 40);
}

}  // namespace
}  // namespace plimsoll

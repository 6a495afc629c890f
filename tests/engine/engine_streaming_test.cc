// The engine on a disk that misbehaves, and its use of the heap.
#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>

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
    auto faulty = std::make_unique<FaultyDisk>(must(open_disk(model.parts().catalogue.files)), faults);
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
  int failed_loads = 0, failed_replies = 0;
  for (uint64_t n = 0;; ++n) {
    FaultyEngine faulty(model, options, {.seed = n, .fail_at = n});
    if (!faulty.engine.ok()) {
      EXPECT_THAT(faulty.engine.error().message, testing::HasSubstr("injected fault"));
      ++failed_loads;
      continue;
    }
    const Result<Reply> reply = faulty.engine->generate(request);
    ASSERT_EQ(reply.ok(), !faulty.disk->fired());
    EXPECT_EQ(faulty.disk->in_flight(), 0);
    EXPECT_EQ(faulty.engine->parts().runner->experts().pinned(), 0);
    EXPECT_EQ(faulty.engine->statistics().context, Bytes());
    if (reply.ok()) break;
    ++failed_replies;
    EXPECT_TRUE(same_bits(must(faulty.engine->generate(request)), expected));
  }
  EXPECT_GT(failed_loads, 10);
  EXPECT_GT(failed_replies, 10);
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

void expect_a_step_without_the_heap(const std::string& name, size_t rows) {
  const Model model = tiny_model(name);
  Options options = roomy_options();
  options.threads = 2;
  Engine engine = must(Engine::load(model, tight(model, options, MiB(2))));
  const std::vector<Token> tokens = random_tokens(1, rows);
  Runner& runner = *engine.parts().runner;
  PageTable context(runner.memory().pages(), Holder::kCaller);
  const Work work{&context, tokens, 0, 2};
  std::optional<uint64_t> at_first_layer;
  uint64_t at_logits = 0;
  const auto progress = [&](float) {
    at_first_layer = at_first_layer.value_or(allocations);
    return true;
  };
  must(runner.run({&work, 1}, Bytes(), progress,
                  [&](size_t, uint32_t, std::span<const float>) { at_logits = allocations; }));
  EXPECT_GT(at_logits, 0);
  EXPECT_EQ(at_first_layer, at_logits) << name;
}

TEST(Streaming, AForwardStepNeverUsesTheHeap) {
  expect_a_step_without_the_heap("quantized.gguf", 9);
  expect_a_step_without_the_heap("glmdsa_colibri", 30);  // beyond its index_topk
}

}  // namespace
}  // namespace plimsoll

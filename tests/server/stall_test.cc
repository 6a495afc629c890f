// What clients see while the engine's thread cannot run, or its reads fail.
#include <gmock/gmock.h>

#include <semaphore>
#include <thread>

#include "engine/engine_parts.h"
#include "server/client.h"
#include "server/server.h"
#include "support/faulty_disk.h"
#include "support/test_engine.h"

namespace plimsoll::server {
namespace {

// Once armed, the next read stalls until it is released.
class StallingDisk final : public Disk {
 public:
  explicit StallingDisk(std::unique_ptr<Disk> inner) : inner_(std::move(inner)) {}

  void submit(std::span<const Read> reads) override {
    if (armed.exchange(false)) {
      stalled.release();
      released.acquire();
    }
    inner_->submit(reads);
  }
  size_t reap(std::span<Completion> out, bool wait) override { return inner_->reap(out, wait); }
  std::string method() const override { return inner_->method(); }

  std::atomic<bool> armed = false;
  std::binary_semaphore stalled{0}, released{0};

 private:
  std::unique_ptr<Disk> inner_;
};

Plan streaming_plan(const Model& model) {
  const auto plan_for = [&](const Options& options) { return make_plan(model, options); };
  return must(plan_for(tight(model, must(serving_options({.context = 128, .parallel = 3, .threads = 1}, plan_for)))));
}

// Its model is `engine`'s, which it takes when it runs.
Server start(const Settings& settings, const Model& model, Engine& engine, const std::atomic<bool>& stop) {
  Host host{.open = [&](const ServedModel&) -> Result<Model> { return model; },
            .load = [&](const Model&, const Plan&, const Engine::LoadProgress&) -> Result<Engine> {
              return std::move(engine);
            }};
  return must(Server::start(settings, plan_for_one({"tiny"}, model, engine.plan()), std::move(host), stop));
}

TEST(Server, SaysThatItIsLoadingUntilItRuns) {
  const std::atomic<bool> stop = false;
  const Model model = tiny_model("quantized.gguf");
  const Server server =
      must(Server::start({.port = 0}, plan_for_one({"tiny"}, model, streaming_plan(model)), {}, stop));
  Client health(server.port(), "GET /health");
  EXPECT_TRUE(health.receives(" 503 ") && health.receives("loading"));
  Client chat(server.port(), "POST /v1/chat/completions", "{}");
  EXPECT_TRUE(chat.receives(" 503 ") && chat.receives("Retry-After: 1"));
}

TEST(Server, KeepsEventsComingOnEveryApiWhileAnExpertReadStalls) {
  const Model model = tiny_model("quantized.gguf");
  const Plan plan = streaming_plan(model);
  auto owned_disk = std::make_unique<StallingDisk>(must(open_disk(model.parts().catalogue.files)));
  StallingDisk& disk = *owned_disk;
  Engine engine = must(load_engine(model, plan, std::move(owned_disk)));
  disk.armed = true;
  std::atomic<bool> stop = false;
  Server server = start({.port = 0, .keep_alive_seconds = 0.005}, model, engine, stop);
  const std::jthread driver([&] { EXPECT_TRUE(server.run().ok()); });
  while (!Client(server.port(), "GET /health").receives(" 200 ")) continue;

  const std::string body =
      R"({"stream":true,"max_tokens":2,"max_output_tokens":2,"input":"Hi","messages":[{"role":"user","content":"Hi"}]})";
  Client chat(server.port(), "POST /v1/chat/completions", body);
  EXPECT_TRUE(disk.stalled.try_acquire_for(std::chrono::seconds(60)));
  Client responses(server.port(), "POST /v1/responses", body), messages(server.port(), "POST /v1/messages", body);
  for (int i = 0; i < 5; ++i) {
    EXPECT_TRUE(chat.receives(R"("delta":{},"logprobs":null,"finish_reason":null)"));
    EXPECT_TRUE(responses.receives(R"(data: {"type":"response.in_progress")"));
    EXPECT_TRUE(messages.receives(R"({"type":"text_delta","text":""})"));
  }
  EXPECT_TRUE(Client(server.port(), "GET /metrics").receives("plimsoll_reply_tokens_total 0"));

  disk.released.release();
  EXPECT_TRUE(chat.receives("data: [DONE]"));
  EXPECT_TRUE(responses.receives(R"("output_tokens":)"));
  EXPECT_TRUE(messages.receives("event: message_stop"));
  stop = true;
}

TEST(Server, ReportsEachFailedReadAndGoesOn) {
  const Model model = tiny_model("quantized.gguf");
  const Plan plan = streaming_plan(model);
  std::atomic<int> reads_before_fault = -1;
  const Faults faults{.is_bad = [&](const Read&) { return reads_before_fault-- == 0; }};
  auto disk = std::make_unique<FaultyDisk>(must(open_disk(model.parts().catalogue.files)), faults);
  Engine engine = must(load_engine(model, plan, std::move(disk)));
  std::atomic<bool> stop = false;
  Server server = start({.port = 0}, model, engine, stop);
  const std::jthread driver([&] { EXPECT_TRUE(server.run().ok()); });
  while (!Client(server.port(), "GET /health").receives(" 200 ")) continue;

  int failures = 0, answers = 0;
  for (int n = 0; reads_before_fault < 0 && !HasFailure(); ++n) {
    reads_before_fault = n;
    const std::string body = R"({"max_tokens":1,"prompt":[)" + std::to_string(n % 256) + ",1,2]}";
    Client client(server.port(), "POST /v1/completions", body);
    const bool told = client.receives(" 500 ") && client.receives("injected fault");
    EXPECT_TRUE(!told || reads_before_fault < 0);
    ++(told ? failures : answers);  // an answer also follows the failure of a read that was only a guess
  }
  reads_before_fault = -1;
  EXPECT_GT(failures, 30);
  Client metrics(server.port(), "GET /metrics");
  EXPECT_TRUE(metrics.receives("completed\"} " + std::to_string(answers) + "\n") &&
              metrics.receives("failed\"} " + std::to_string(failures) + "\n"));
  stop = true;
}

TEST(Server, TellsEveryClientOfAnExceptionInTheEngineAndEnds) {
  const Model model = tiny_model("quantized.gguf");
  const Plan plan = streaming_plan(model);
  Engine engine = must(Engine::load(model, plan.options));
  std::binary_semaphore stalled{0}, released{0};
  const auto throw_when_released = [&](uint32_t) -> bool {
    stalled.release();
    released.acquire();
    throw std::runtime_error("injected exception");
  };
  must(engine.submit({.prompt = {1}, .max_tokens = 1, .keep_going = throw_when_released}, [](const Result<Reply>&) {}));
  const std::atomic<bool> stop = false;
  Server server = start({.port = 0}, model, engine, stop);
  const std::jthread driver([&] { EXPECT_FALSE(server.run().ok()); });
  stalled.acquire();

  const Client client(server.port(), "POST /v1/completions", R"({"stream":true,"prompt":"Hi"})");
  EXPECT_TRUE(client.receives("data: "));
  released.release();
  EXPECT_TRUE(client.receives("injected exception"));
  EXPECT_TRUE(Client(server.port(), "GET /health").receives(" 503 "));
}

void drain_with_a_stalled_engine() {
  const Model model = tiny_model("quantized.gguf");
  const Plan plan = streaming_plan(model);
  Engine engine = must(Engine::load(model, plan.options));
  const auto stall = [](uint32_t) {
    std::this_thread::sleep_for(std::chrono::seconds(60));
    return false;
  };
  must(engine.submit({.prompt = {1}, .max_tokens = 1, .keep_going = stall}, [](const Result<Reply>&) {}));
  const std::atomic<bool> stop = true;
  EXPECT_TRUE(start({.port = 0, .drain_seconds = 0}, model, engine, stop).run().ok());
}

TEST(ServerDeathTest, EndsTheProcessWhenTheEngineOutlastsTheDrain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(drain_with_a_stalled_engine(), testing::ExitedWithCode(1), "after --drain ran out");
}

}  // namespace
}  // namespace plimsoll::server

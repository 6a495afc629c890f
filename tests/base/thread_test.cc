#include "base/thread.h"

#include <gmock/gmock.h>
#include <pthread.h>

#include <csignal>
#include <future>

namespace plimsoll {
namespace {

bool is_blocked(int signal) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, signal) == 1;
}

TEST(Thread, HasItsStackAndBlocksSignalsOnlyIfAsked) {
  for (const bool blocks : {false, true}) {
    bool blocked = !blocks;
    size_t stack = 0;
    const auto look = [&] {
      blocked = is_blocked(SIGTERM);
      pthread_attr_t attributes;
      pthread_getattr_np(pthread_self(), &attributes);
      pthread_attr_getstacksize(&attributes, &stack);
      pthread_attr_destroy(&attributes);
    };
    ASSERT_TRUE(Thread::start({"to test", MiB(48), blocks}, look).ok());
    EXPECT_EQ(blocked, blocks);
    EXPECT_EQ(stack, MiB(48).count());
    EXPECT_FALSE(is_blocked(SIGTERM));
  }
}

TEST(Thread, KeepsItsWorkWhenDetached) {
  std::promise<void> go, freed;
  auto tell = [](std::promise<void>* promise) { promise->set_value(); };
  const std::future<void> was_freed = freed.get_future();
  Result<Thread> thread = Thread::start(
      {"to test", KiB(256)},
      [start = go.get_future().share(), held = std::shared_ptr<std::promise<void>>(&freed, tell)] { start.wait(); });
  ASSERT_TRUE(thread.ok());
  thread->detach();
  EXPECT_EQ(was_freed.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  go.set_value();
  was_freed.wait();
}

TEST(Thread, ThatCannotStartSaysWhyAndFreesItsWork) {
  const auto held = std::make_shared<int>();
  const Result<Thread> thread =
      Thread::start({.purpose = "to test", .stack = GiB(1 << 30), .remedy = "ask for less"}, [held] {});
  ASSERT_FALSE(thread.ok());
  EXPECT_THAT(thread.error().message, testing::MatchesRegex("cannot start a thread to test \\(.+\\); ask for less"));
  EXPECT_EQ(held.use_count(), 1);
}

}  // namespace
}  // namespace plimsoll

#include "base/thread.h"

#include <pthread.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <utility>

#include "base/errors.h"

namespace plimsoll {

struct Thread::State {
  static void* run(void* state) {
    const std::shared_ptr<State> share = std::move(static_cast<State*>(state)->threads_share);
    share->work();
    return nullptr;
  }

  std::function<void()> work;
  std::shared_ptr<State> threads_share;
  pthread_t handle{};
};

Result<Thread> Thread::start(const ThreadOptions& options, std::function<void()> work) {
  auto state = std::make_shared<State>();
  state->work = std::move(work);
  state->threads_share = state;

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  // A size below the least would be ignored, in favour of megabytes.
  pthread_attr_setstacksize(&attributes, std::max<size_t>(options.stack.count(), PTHREAD_STACK_MIN));
  sigset_t blocked, previous;
  options.blocks_signals ? sigfillset(&blocked) : sigemptyset(&blocked);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  const int error = pthread_create(&state->handle, &attributes, State::run, state.get());
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);

  if (error != 0) {
    state->threads_share.reset();
    return failed("cannot start a thread {} ({}); {}", options.purpose, describe_errno(error), options.remedy);
  }
  Thread thread;
  thread.state_ = std::move(state);
  return thread;
}

Thread& Thread::operator=(Thread&& other) noexcept {
  join();
  state_ = std::move(other.state_);
  return *this;
}

void Thread::join() {
  if (const std::shared_ptr<State> state = std::move(state_)) pthread_join(state->handle, nullptr);
}

void Thread::detach() {
  if (const std::shared_ptr<State> state = std::move(state_)) pthread_detach(state->handle);
}

}  // namespace plimsoll

#include "base/thread_pool.h"

#include <sched.h>

#include "base/errors.h"
#include "base/profile.h"
#include "base/rounding.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

// Jobs follow each other within microseconds, or within a read from the disk, and a sleeping thread is slow to wake.
constexpr uint32_t kSpinsBeforeSleep = 1 << 16;

// Yields now and then, in case the thread that we wait for needs this CPU.
void spin(uint32_t turn) {
  if (turn % 256 == 255) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

Result<std::unique_ptr<ThreadPool>> ThreadPool::create(uint32_t threads) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool(threads));
  pool->workers_.reserve(threads);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kWorkerStack.count());
  const auto serve = [](void* self) -> void* {
    static_cast<ThreadPool*>(self)->serve();
    return nullptr;
  };
  int error = 0;
  for (uint32_t i = 1; i < threads && error == 0; ++i) {
    pthread_t worker{};
    error = pthread_create(&worker, &attributes, serve, pool.get());
    if (error == 0) pool->workers_.push_back(worker);
  }
  pthread_attr_destroy(&attributes);
  if (error != 0)
    return failed("cannot start {} threads ({}); lower {}", threads, describe_errno(error), name_of(Setting::kThreads));
  return pool;
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++alarm_;
  alarm_.notify_all();
  for (const pthread_t worker : workers_) pthread_join(worker, nullptr);
}

void ThreadPool::for_ranges(uint32_t count, FunctionRef<void(uint32_t, uint32_t)> work, FunctionRef<void()> beside) {
  const auto run_alone = [&] {
    beside();
    if (count > 0) work(0, count);
  };
  if (count <= 1 || is_busy_) return run_alone();
  is_busy_ = true;
  Profile::share([&] { threads_ == 1 ? run_alone() : run_together(count, work, beside); });
  is_busy_ = false;
}

void ThreadPool::run_together(uint32_t count, FunctionRef<void(uint32_t, uint32_t)> work, FunctionRef<void()> beside) {
  work_ = &work;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  if (sleepers_ != 0) {
    ++alarm_;
    alarm_.notify_all();
  }
  beside();
  while (work_on_one_range()) {
  }
  for (uint32_t turn = 0; unfinished_ != 0; ++turn) spin(turn);
}

bool ThreadPool::work_on_one_range() {
  uint32_t unclaimed = unclaimed_;
  uint32_t length = 0;
  do {
    if (unclaimed == 0) return false;
    length = divide_up(unclaimed, 2 * threads_);
  } while (!unclaimed_.compare_exchange_weak(unclaimed, unclaimed - length));
  const uint32_t begin = count_ - unclaimed;
  (*work_)(begin, begin + length);
  unfinished_ -= length;
  return true;
}

void ThreadPool::serve() {
  for (uint32_t idle = 0; !stopping_;) {
    if (work_on_one_range()) {
      idle = 0;
    } else if (++idle < kSpinsBeforeSleep) {
      spin(idle);
    } else {
      ++sleepers_;
      const uint32_t alarm = alarm_;
      if (unclaimed_ == 0 && !stopping_) alarm_.wait(alarm);
      --sleepers_;
      idle = 0;
    }
  }
}

}  // namespace plimsoll

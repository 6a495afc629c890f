#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/function_ref.h"
#include "plimsoll/bytes.h"

namespace plimsoll {

// The calling thread and `threads - 1` workers. Used by one thread at a time.
class ThreadPool {
 public:
  static constexpr Bytes kWorkerStack = KiB(256);

  static Result<std::unique_ptr<ThreadPool>> create(uint32_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  uint32_t threads() const { return threads_; }

  // Covers [0, count) with calls of work(begin, end). Ranges are long at first, for the prefetchers, and short at the
  // end, so that the threads finish together.
  // The caller does `beside` before it joins the others. Work that it gives the pool from there stays its own.
  void for_ranges(uint32_t count, FunctionRef<void(uint32_t, uint32_t)> work, FunctionRef<void()> beside = [] {});

  void for_each(uint32_t count, FunctionRef<void(uint32_t)> work) {
    for_ranges(count, [&](uint32_t begin, uint32_t end) {
      for (uint32_t i = begin; i < end; ++i) work(i);
    });
  }

 private:
  explicit ThreadPool(uint32_t threads) : threads_(threads) {}
  void run_together(uint32_t count, FunctionRef<void(uint32_t, uint32_t)> work, FunctionRef<void()> beside);
  void serve();
  bool work_on_one_range();

  uint32_t threads_;
  bool is_busy_ = false;
  std::vector<pthread_t> workers_;
  // A thread reads these only after it has claimed a range, and the job cannot end before that range does.
  const FunctionRef<void(uint32_t, uint32_t)>* work_ = nullptr;
  uint32_t count_ = 0;
  alignas(64) std::atomic<uint32_t> unclaimed_{0};
  alignas(64) std::atomic<uint32_t> unfinished_{0};
  alignas(64) std::atomic<uint32_t> alarm_{0};
  std::atomic<uint32_t> sleepers_{0};
  std::atomic<bool> stopping_{false};
};

}  // namespace plimsoll

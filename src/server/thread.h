#pragma once

#include <pthread.h>

#include <functional>
#include <memory>

#include "plimsoll/bytes.h"

namespace plimsoll::server {

// A thread with a stack of a stated size, which std::thread cannot have. Destroying it waits for its end.
class Thread {
 public:
  static Result<std::unique_ptr<Thread>> start(Bytes stack, std::function<void()> work);

  explicit Thread(std::function<void()> work) : work_(std::move(work)) {}
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread();

 private:
  std::function<void()> work_;
  pthread_t handle_{};
  bool started_ = false;
};

}  // namespace plimsoll::server

#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "plimsoll/bytes.h"

namespace plimsoll {

struct ThreadOptions {
  std::string_view purpose;  // completes "cannot start a thread"
  Bytes stack;
  bool blocks_signals = false;  // all of them; else it blocks those that its starter does
  std::string_view remedy = "raise the limit on processes (ulimit -u)";
};

// A thread with a stack of a stated size, which std::thread cannot have. Destroying it waits for its end.
class Thread {
 public:
  // Unless it is detached, the thread calls malloc and free only if `work` does, and so gets no arena.
  static Result<Thread> start(const ThreadOptions& options, std::function<void()> work);

  Thread() = default;
  Thread(Thread&& other) noexcept = default;
  Thread& operator=(Thread&& other) noexcept;
  ~Thread() { join(); }

  bool joinable() const { return state_ != nullptr; }
  // These do nothing unless it is joinable.
  void join();
  // Leaves it to end by itself. It keeps `work`, and what that has captured, until then.
  void detach();

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace plimsoll

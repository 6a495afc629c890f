#pragma once

#include <condition_variable>
#include <mutex>

#include "base/function_ref.h"
#include "base/thread.h"
#include "server/turns.h"

namespace plimsoll::server {

// The one thread that parses JSON, renders templates and tokenizes. That work needs a deep stack and many times its
// input in heap, so the plan has room for it once, and not for each connection.
class Preprocessor {
 public:
  Preprocessor() = default;
  Preprocessor(const Preprocessor&) = delete;
  Preprocessor& operator=(const Preprocessor&) = delete;
  ~Preprocessor();

  Status start();
  // Waits for those that came before it, and then for the work. Running out of heap is an error like any other.
  Status run(FunctionRef<Status()> work);

 private:
  void serve();

  Turns turns_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const FunctionRef<Status()>* work_ = nullptr;
  Status outcome_;
  bool closing_ = false;
  Thread thread_;
};

}  // namespace plimsoll::server

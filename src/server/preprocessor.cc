#include "server/preprocessor.h"

#include "base/errors.h"
#include "server/limits.h"

namespace plimsoll::server {
namespace {

Status attempt(FunctionRef<Status()> work) try { return work(); } catch (const std::bad_alloc&) {
  return bad_usage("the request needs more memory to prepare than the plan has for it; send a smaller one");
} catch (const std::exception& error) {
  return Error{ErrorKind::kFailed, error.what()};
}

}  // namespace

Preprocessor::~Preprocessor() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  changed_.notify_all();
}

Status Preprocessor::start() {
  TRY_ASSIGN(thread_, Thread::start({"to prepare requests", kPreprocessorStack}, [this] { serve(); }));
  return {};
}

Status Preprocessor::run(FunctionRef<Status()> work) {
  const std::lock_guard turn(turns_);
  std::unique_lock lock(mutex_);
  work_ = &work;
  changed_.notify_all();
  changed_.wait(lock, [&] { return work_ == nullptr; });
  return std::move(outcome_);
}

void Preprocessor::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return work_ != nullptr || closing_; });
    if (closing_) return;
    lock.unlock();
    outcome_ = attempt(*work_);
    lock.lock();
    work_ = nullptr;
    changed_.notify_all();
  }
}

}  // namespace plimsoll::server

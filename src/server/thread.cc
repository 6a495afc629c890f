#include "server/thread.h"

#include "base/errors.h"

namespace plimsoll::server {

Result<std::unique_ptr<Thread>> Thread::start(Bytes stack, std::function<void()> work) {
  auto thread = std::make_unique<Thread>(std::move(work));
  const auto run = [](void* self) -> void* {
    static_cast<Thread*>(self)->work_();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack.count());
  const int error = pthread_create(&thread->handle_, &attributes, run, thread.get());
  pthread_attr_destroy(&attributes);
  if (error != 0) return failed("cannot start the server's threads ({}); lower --parallel", describe_errno(error));
  thread->started_ = true;
  return thread;
}

Thread::~Thread() {
  if (started_) pthread_join(handle_, nullptr);
}

}  // namespace plimsoll::server

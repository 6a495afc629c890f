#include "python/task.h"

#include <unistd.h>

#include <tuple>
#include <utility>

#include "base/system.h"

namespace plimsoll::python {

Task::Task() : descriptor_(open_event_counter()) {}
Task::~Task() { close(descriptor_); }

Task::News Task::take() {
  uint64_t count = 0;
  const std::lock_guard lock(mutex_);
  std::ignore = read(descriptor_, &count, sizeof count);
  return std::exchange(news_, {});
}

void Task::tell(ReplyEvent event) {
  const std::lock_guard lock(mutex_);
  news_.events.push_back(std::move(event));
  wake();
}

void Task::warn(std::string message) {
  const std::lock_guard lock(mutex_);
  news_.warnings.push_back(std::move(message));
  wake();
}

void Task::end(Result<Value> outcome) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_ended_, true)) return;
  news_.ended = true;
  outcome.ok() ? void(news_.value = *std::move(outcome)) : void(news_.error = outcome.error());
  wake();
}

void Task::wake() const {
  const uint64_t one = 1;
  std::ignore = write(descriptor_, &one, sizeof one);
}

}  // namespace plimsoll::python

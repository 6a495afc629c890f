#include "server/log.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <mutex>

#include "base/errors.h"
#include "base/thread.h"

namespace plimsoll::server {
namespace {

constexpr size_t kBufferBytes = Log::kHeap.count() / 2 - 1024;
constexpr std::chrono::milliseconds kTimeToClose(500);

// The lines that could not be written.
size_t write_lines(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(file, text.data(), text.size());
    if (count <= 0 && errno != EINTR) break;
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return std::ranges::count(text, '\n');
}

}  // namespace

struct Log::Shared {
  void serve(int file) {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return !waiting.empty() || closing; });
      if (waiting.empty()) break;
      waiting.swap(writing);
      const size_t lost_before = std::exchange(lost, 0);
      lock.unlock();
      const size_t lost_since = write_lines(file, writing);
      const bool told = lost_before == 0 || tell_of_loss(file, lost_before);
      writing.clear();
      lock.lock();
      lost += lost_since + (told ? 0 : lost_before);
    }
    ended = true;
    changed.notify_all();
  }

  static bool tell_of_loss(int file, size_t lines) {
    std::array<char, 96> line;
    const char* end = fmt::format_to(line.data(), "plimsoll: {} lines of this log could not be written\n", lines);
    return write_lines(file, {line.data(), end}) == 0;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::string waiting, writing;
  size_t lost = 0;
  bool closing = false, ended = false;
  Thread thread;
};

Log::Log() : shared_(std::make_shared<Shared>()) {
  shared_->waiting.reserve(kBufferBytes);
  shared_->writing.reserve(kBufferBytes);
}

Status Log::start(int file) const {
  TRY_ASSIGN(shared_->thread,
             Thread::start({"to write the log", kStack}, [shared = shared_, file] { shared->serve(file); }));
  return {};
}

void Log::write(std::string_view line) const noexcept {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->waiting.size() + line.size() < kBufferBytes) {
    shared_->waiting.append(line).push_back('\n');
  } else {
    ++shared_->lost;
  }
  shared_->changed.notify_all();
}

// A thread that is stuck in a write cannot be joined. It then keeps what it uses, until the process ends.
void Log::close() const {
  std::unique_lock lock(shared_->mutex);
  shared_->closing = true;
  shared_->changed.notify_all();
  if (!shared_->thread.joinable() || !shared_->changed.wait_for(lock, kTimeToClose, [&] { return shared_->ended; }))
    return;
  const Thread ended = std::move(shared_->thread);
  lock.unlock();
}

}  // namespace plimsoll::server

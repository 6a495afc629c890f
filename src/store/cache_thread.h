// A thread that does the waiting for the cache folder, so that the engine's thread never has to.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <span>

#include "base/function_ref.h"
#include "base/thread.h"
#include "plimsoll/result.h"

namespace plimsoll {

// Work on memory that the engine has lent. The memory is only ever copied to or from the thread's own buffer, never
// given to the system, so the engine can take it back at once even while the disk hangs.
class CacheTask {
 public:
  using Clock = std::chrono::steady_clock;

  virtual ~CacheTask() = default;

  // For the engine's thread. After abandon() the lent memory is never touched again.
  void abandon();
  bool finished() const { return finished_; }

  // For the task itself. Both count as a heartbeat, and are false once it has been abandoned.
  bool heartbeat();
  bool copy(std::byte* to, const std::byte* from, size_t size);
  bool abandoned() const { return abandoned_; }

 private:
  friend class CacheThread;

  // Does a part of the work. If it returns true, it is called again after the other tasks have had a turn.
  virtual bool advance(std::span<std::byte> buffer) = 0;

  std::mutex mutex_;
  std::atomic<bool> abandoned_ = false, finished_ = false;
  std::atomic<Clock::time_point> last_heartbeat_;
};

class CacheThread {
 public:
  using Duration = CacheTask::Clock::duration;

  static Result<std::unique_ptr<CacheThread>> start();
  CacheThread(const CacheThread&) = delete;
  CacheThread& operator=(const CacheThread&) = delete;
  // Its tasks must be finished or abandoned. A thread that is still in a system call is left to end by itself.
  ~CacheThread();

  void add(std::shared_ptr<CacheTask> task);
  // Abandons it, and takes it out of the queue.
  void remove(CacheTask& task);
  // How long the task at work has given no heartbeat.
  Duration since_heartbeat() const;
  // False if it still has tasks after that time.
  bool wait_until_idle(Duration most) const;

 private:
  struct Shared;

  CacheThread(std::shared_ptr<Shared> shared, Thread thread) : shared_(std::move(shared)), thread_(std::move(thread)) {}
  static void serve(Shared& shared);

  std::shared_ptr<Shared> shared_;
  Thread thread_;
};

}  // namespace plimsoll

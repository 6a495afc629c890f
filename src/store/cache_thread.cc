#include "store/cache_thread.h"

#include <condition_variable>
#include <cstring>
#include <list>
#include <new>

#include "base/errors.h"
#include "base/mapping.h"
#include "store/disk_cache_memory.h"

namespace plimsoll {

void CacheTask::abandon() {
  const std::scoped_lock lock(mutex_);
  abandoned_ = true;
}

bool CacheTask::heartbeat() {
  last_heartbeat_ = Clock::now();
  return !abandoned_;
}

bool CacheTask::copy(std::byte* to, const std::byte* from, size_t size) {
  const std::scoped_lock lock(mutex_);
  if (!heartbeat()) return false;
  std::memcpy(to, from, size);
  return true;
}

struct CacheThread::Shared {
  Mapping buffer;
  std::mutex mutex;  // guards what follows
  std::condition_variable changed;
  std::list<std::shared_ptr<CacheTask>> waiting, at_work;  // at most one is at work
  bool closing = false;

  bool idle() const { return waiting.empty() && at_work.empty(); }
};

Result<std::unique_ptr<CacheThread>> CacheThread::start() {
  auto shared = std::make_shared<Shared>();
  TRY_ASSIGN(shared->buffer, Mapping::create(DiskCacheMemory::kBuffer));
  // With SIGXFSZ blocked too, passing the limit on file sizes is an error like a full disk, and ends no process.
  const ThreadOptions options{
      .purpose = "for the disk cache", .stack = DiskCacheMemory::kStack, .blocks_signals = true};
  TRY_ASSIGN(Thread thread, Thread::start(options, [shared] { serve(*shared); }));
  return std::unique_ptr<CacheThread>(new CacheThread(std::move(shared), std::move(thread)));
}

CacheThread::~CacheThread() {
  constexpr std::chrono::milliseconds kGrace(200);
  const bool idle = wait_until_idle(kGrace);
  {
    const std::scoped_lock lock(shared_->mutex);
    shared_->closing = true;
  }
  shared_->changed.notify_all();
  if (!idle) thread_.detach();
}

void CacheThread::serve(Shared& shared) {
  std::unique_lock lock(shared.mutex);
  while (true) {
    shared.changed.wait(lock, [&] { return shared.closing || !shared.waiting.empty(); });
    if (shared.closing) return;
    shared.at_work.splice(shared.at_work.end(), shared.waiting, shared.waiting.begin());
    CacheTask& task = *shared.at_work.front();
    bool more = task.heartbeat();
    lock.unlock();
    try {
      more = more && task.advance(shared.buffer.bytes());
    } catch (const std::bad_alloc&) {
      more = false;  // a miss, or a prefix that is not saved
    }
    lock.lock();
    task.finished_ = !more;
    if (more) shared.waiting.splice(shared.waiting.end(), shared.at_work);
    shared.at_work.clear();
    if (shared.idle()) shared.changed.notify_all();
  }
}

void CacheThread::add(std::shared_ptr<CacheTask> task) {
  const std::scoped_lock lock(shared_->mutex);
  shared_->waiting.push_back(std::move(task));
  shared_->changed.notify_all();
}

void CacheThread::remove(CacheTask& task) {
  task.abandon();
  const std::scoped_lock lock(shared_->mutex);
  shared_->waiting.remove_if([&](const std::shared_ptr<CacheTask>& other) { return other.get() == &task; });
}

CacheThread::Duration CacheThread::since_heartbeat() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->at_work.empty() ? Duration()
                                  : CacheTask::Clock::now() - shared_->at_work.front()->last_heartbeat_.load();
}

bool CacheThread::wait_until_idle(Duration most) const {
  std::unique_lock lock(shared_->mutex);
  return shared_->changed.wait_for(lock, most, [&] { return shared_->idle(); });
}

}  // namespace plimsoll

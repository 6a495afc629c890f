// Reads by a few threads that call pread.
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <utility>

#include "base/errors.h"
#include "base/system.h"
#include "io/back_ends.h"
#include "io/fixed_queue.h"
#include "io/transfer.h"

namespace plimsoll {
namespace {

void carry_out(Transfer& transfer) {
  const DiskFile& file = transfer.file();
  while (!transfer.finished()) {
    const Transfer::Piece piece = transfer.next_piece();
    const ssize_t count = pread(file.descriptor(), piece.destination, piece.size, static_cast<off_t>(piece.offset));
    transfer.advance(count < 0 ? -errno : count);
    if (file.direct()) continue;
    drop_cached_pages(file.descriptor(), piece.offset, piece.size + (transfer.finished() ? kMostUnaskedBytes : 0));
  }
}

// The threads never allocate, so malloc gives them no arenas.
class PoolDisk final : public Disk {
 public:
  explicit PoolDisk(std::vector<DiskFile> files) : files_(std::move(files)) { threads_.reserve(kPoolThreads); }

  ~PoolDisk() override {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    work_arrived_.notify_all();
    for (const pthread_t thread : threads_) pthread_join(thread, nullptr);
  }

  // Succeeds if at least one starts: a limit on processes only makes the queue shallower.
  Status start_threads() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kPoolStackBytes.count());
    sigset_t all_signals, previous;  // blocked in the threads, whose stacks are too small for others' handlers
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous);
    int error_number = 0;
    while (error_number == 0 && threads_.size() < kPoolThreads) {
      pthread_t thread{};
      error_number = pthread_create(&thread, &attributes, &PoolDisk::thread_main, this);
      if (error_number == 0) threads_.push_back(thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    pthread_attr_destroy(&attributes);
    if (threads_.empty()) return failed("cannot start a thread to read the model: {}", describe_errno(error_number));
    return {};
  }

  void submit(std::span<const Read> reads) override {
    in_flight_ += reads.size();
    CHECK(in_flight_ <= kDepth);
    {
      const std::scoped_lock lock(mutex_);
      for (const Read& read : reads) waiting_.push(Transfer(read, files_));
    }
    work_arrived_.notify_one();  // each thread wakes the next, which keeps this call short
  }

  size_t reap(std::span<Completion> out, bool wait) override {
    if (out.empty() || in_flight_ == 0) return 0;
    std::unique_lock lock(mutex_);
    if (wait) work_finished_.wait(lock, [this] { return !finished_.empty(); });
    const size_t count = std::min(out.size(), finished_.size());
    for (Completion& completion : out.first(count)) completion = finished_.pop().completion();
    in_flight_ -= count;
    return count;
  }

  std::string method() const override {
    if (std::ranges::all_of(files_, &DiskFile::direct)) return "pread pool, direct";
    return std::ranges::any_of(files_, &DiskFile::direct) ? "pread pool, partly buffered" : "pread pool, buffered";
  }

 private:
  static void* thread_main(void* disk) {
    static_cast<PoolDisk*>(disk)->serve();
    return nullptr;
  }

  void serve() {
    while (true) {
      std::unique_lock lock(mutex_);
      work_arrived_.wait(lock, [this] { return closing_ || !waiting_.empty(); });
      if (waiting_.empty()) return;
      Transfer transfer = waiting_.pop();
      const bool more_waiting = !waiting_.empty();
      lock.unlock();
      if (more_waiting) work_arrived_.notify_one();
      carry_out(transfer);
      lock.lock();
      finished_.push(transfer);
      lock.unlock();
      work_finished_.notify_one();
    }
  }

  const std::vector<DiskFile> files_;
  std::vector<pthread_t> threads_;
  size_t in_flight_ = 0;

  std::mutex mutex_;  // guards what follows
  std::condition_variable work_arrived_, work_finished_;
  FixedQueue<Transfer, kDepth> waiting_, finished_;
  bool closing_ = false;
};

}  // namespace

Result<std::unique_ptr<Disk>> open_pool_disk(std::vector<DiskFile> files) {
  auto disk = std::make_unique<PoolDisk>(std::move(files));
  TRY(disk->start_threads());
  return std::unique_ptr<Disk>(std::move(disk));
}

}  // namespace plimsoll

// Reads by a few threads that call pread.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/errors.h"
#include "base/system.h"
#include "base/thread.h"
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
    threads_.clear();
  }

  // Succeeds if at least one starts: a limit on processes only makes the queue shallower.
  Status start_threads() {
    // Their stacks are too small for others' signal handlers.
    const ThreadOptions options{.purpose = "to read the model", .stack = kPoolStackBytes, .blocks_signals = true};
    while (threads_.size() < kPoolThreads) {
      Result<Thread> thread = Thread::start(options, [this] { serve(); });
      if (!thread.ok()) return threads_.empty() ? Status(thread.error()) : Status();
      threads_.push_back(std::move(*thread));
    }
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
  std::vector<Thread> threads_;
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

// Direct reads through io_uring.
#include <liburing.h>
#include <sched.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/stopwatch.h"
#include "io/back_ends.h"
#include "io/fixed_queue.h"
#include "io/transfer.h"

namespace plimsoll {
namespace {

class RingDisk final : public Disk {
 public:
  RingDisk() : has_ring_(io_uring_queue_init(kDepth, &ring_, 0) == 0) {
    for (Transfer& transfer : transfers_) idle_.push(&transfer);
  }

  ~RingDisk() override {
    if (!has_ring_) return;
    while (in_kernel_ > 0) collect(true);
    io_uring_queue_exit(&ring_);
  }

  // A sandbox may allow rings to be made but not entered, and kernels before 5.6 have them without plain reads.
  bool usable() {
    return has_ring_ && (ring_.features & IORING_FEAT_RW_CUR_POS) != 0 &&
           io_uring_enter(static_cast<unsigned>(ring_.ring_fd), 0, 0, 0, nullptr) == 0;
  }

  void adopt(std::vector<DiskFile> files) { files_ = std::move(files); }

  void submit(std::span<const Read> reads) override {
    for (const Read& read : reads) {
      Transfer* transfer = idle_.pop();
      *transfer = Transfer(read, files_);
      proceed(transfer);
    }
  }

  size_t reap(std::span<Completion> out, bool wait) override {
    collect(false);
    // Most waits are shorter than this, and waking up would add a tenth to them.
    constexpr double kSecondsAwake = 0.002;
    for (const Stopwatch waited; wait && !out.empty() && finished_.empty() && in_kernel_ > 0;)
      collect(waited.seconds() > kSecondsAwake);
    size_t count = 0;
    for (; count < out.size() && !finished_.empty(); ++count) {
      Transfer* transfer = finished_.pop();
      out[count] = transfer->completion();
      idle_.push(transfer);
    }
    return count;
  }

  std::string method() const override { return "io_uring, direct"; }

 private:
  void proceed(Transfer* transfer) {
    if (!transfer->finished()) {
      const int error_number = start_piece(transfer);
      if (error_number == 0) return;
      transfer->fail(error_number);
    }
    finished_.push(transfer);
  }

  // Returns an errno, or 0. IOSQE_ASYNC would only move these few microseconds to a thread that needs a core too.
  int start_piece(Transfer* transfer) {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    if (entry == nullptr) return EBUSY;
    const Transfer::Piece piece = transfer->next_piece();
    io_uring_prep_read(entry, transfer->file().descriptor(), piece.destination, piece.size, piece.offset);
    io_uring_sqe_set_data(entry, transfer);
    while (io_uring_sq_ready(&ring_) > 0) {
      const int result = io_uring_submit(&ring_);
      if (result >= 0 || result == -EINTR) continue;
      // The entry cannot be taken back, and must not write to the destination when a later call submits it.
      io_uring_prep_nop(entry);
      io_uring_sqe_set_data(entry, nullptr);
      return -result;
    }
    ++in_kernel_;
    return 0;
  }

  // Takes in what the kernel has finished. A signal can end the wait early.
  void collect(bool wait) {
    io_uring_cqe* event = nullptr;
    if (wait && io_uring_wait_cqe(&ring_, &event) != 0) sched_yield();
    while (io_uring_peek_cqe(&ring_, &event) == 0) {
      auto* transfer = static_cast<Transfer*>(io_uring_cqe_get_data(event));
      const int result = event->res;
      io_uring_cqe_seen(&ring_, event);
      if (transfer == nullptr) continue;
      --in_kernel_;
      // The kernel cancels the reads of a thread that ends, and gives up on some when it is short of resources.
      if (result != -ECANCELED && result != -EAGAIN) transfer->advance(result);
      proceed(transfer);
    }
  }

  io_uring ring_{};
  const bool has_ring_;
  std::vector<DiskFile> files_;
  std::array<Transfer, kDepth> transfers_;
  FixedQueue<Transfer*, kDepth> idle_, finished_;
  uint32_t in_kernel_ = 0;
};

}  // namespace

std::unique_ptr<Disk> try_ring_disk(std::vector<DiskFile>& files) {
  auto disk = std::make_unique<RingDisk>();
  if (!disk->usable()) return nullptr;
  disk->adopt(std::move(files));
  return disk;
}

}  // namespace plimsoll

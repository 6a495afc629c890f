#pragma once

#include <optional>
#include <vector>

#include "base/mapping.h"
#include "base/thread_pool.h"
#include "store/dense_policy.h"
#include "store/direct_read.h"
#include "store/disk_dispatcher.h"

namespace plimsoll {

// Holds as many dense matrices as its budget allows. It reads the others into a ring, group by group, ahead of their
// use, and goes on from the end of one step to the start of the next.
class DenseCache final : private DiskDispatcher::Reader {
 public:
  // The threads, if given, make new memory resident.
  DenseCache(const DenseSet& set, DiskDispatcher& disk, ThreadPool* threads = nullptr);
  DenseCache(const DenseCache&) = delete;
  DenseCache& operator=(const DenseCache&) = delete;
  ~DenseCache();

  const DensePolicy& policy() const { return policy_; }
  uint32_t first_of_head() const { return first_of_head_; }

  // Between steps. `budget` is at least the policy's floor. A matrix that gains a place is read when it is next used.
  Status resize(Bytes budget);
  // Reads every matrix that has a place.
  Status fill(ReadProgress progress);

  void begin_step(bool uses_head) { uses_head_ = uses_head; }
  // Waits for a group's matrices, which then stay until another is leased. Any order works; the set's is the fast one.
  Status lease(uint32_t group);
  // Nothing for a matrix that is not in the set. One that is must be of the leased group.
  std::optional<WeightView> matrix(const StoredMatrix& stored) const;

  // For a matrix that the set lists in bands, how many rows each but the last has; else all of them.
  uint32_t rows_at_once(const StoredMatrix& stored) const;

  bool holds_all() const { return unread_ == 0 && split_.streamed == 0; }
  Bytes bytes() const { return split_.bytes(); }
  Bytes kept_bytes() const { return split_.kept; }
  Bytes read() const { return read_; }

 private:
  enum class State : uint8_t { kEmpty, kComing, kFilled };

  struct Home {
    Mapping memory;  // empty if the matrix streams
    State state = State::kEmpty;
  };

  // A group that is being read, or has been.
  struct Visit {
    uint32_t group;
    size_t start, end;  // in the ring
    uint32_t in_flight = 0;
    bool leased = false;
    Status status;
  };

  bool streams(uint32_t index) const { return policy_.matrices()[index].rank < split_.streamed; }
  bool needs_disk(uint32_t group) const;
  std::optional<uint32_t> next_group() const;
  void begin_visit(uint32_t group);
  bool has_room(const Read& piece) const;
  bool is_read(const Visit& visit) const;
  Status await_first();
  void drop_visits();
  void start_reads() override;
  void finish_read(uint32_t group, const Status& status) override;

  DensePolicy policy_;
  uint32_t first_of_head_;
  Bytes band_;
  DiskDispatcher& disk_;
  ThreadPool* threads_;
  DensePolicy::Split split_;
  std::vector<Home> homes_;  // for each of the policy's matrices
  Mapping ring_;
  uint32_t unread_ = 0;  // of those with a home
  bool uses_head_ = true;
  Bytes read_;

  // Reserved at the start, so that a step never allocates.
  std::vector<Visit> visits_;           // in order; only the first can be leased
  std::vector<Read> unsubmitted_;       // of the last visit
  std::optional<uint32_t> last_group_;  // reading goes on after it; nothing is read ahead without one
  uint32_t in_flight_ = 0;
};

}  // namespace plimsoll

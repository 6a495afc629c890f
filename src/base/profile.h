// Where a thread's time goes. Unless that thread has a Profile, marking an activity costs one comparison.
#pragma once

#include <array>
#include <cstdint>

#include "base/stopwatch.h"

namespace plimsoll {

enum class Activity : uint8_t { kRest, kDiskWait, kExperts, kAttention, kDenseProducts };

// Times the thread that makes it, for as long as it lives.
class Profile {
 public:
  Profile() { active_ = this; }
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile() { active_ = nullptr; }

  double seconds(Activity activity) {
    switch_to(current_);
    return seconds_[static_cast<size_t>(activity)];
  }

  // The part of all that which any number of threads could share, and in how many jobs.
  double shared_seconds() const { return shared_seconds_; }
  uint64_t barriers() const { return barriers_; }

  template <class Job>
  static void share(Job job) {
    if (active_ == nullptr) return job();
    const Stopwatch stopwatch;
    job();
    active_->shared_seconds_ += stopwatch.seconds();
    ++active_->barriers_;
  }

  // Counts its lifetime as one activity, less the scopes inside it. The products of experts stay theirs.
  class Scope {
   public:
    explicit Scope(Activity activity) : outer_(active_ != nullptr ? active_->current_ : Activity::kRest) {
      const bool part_of_experts = outer_ == Activity::kExperts && activity == Activity::kDenseProducts;
      if (active_ != nullptr && !part_of_experts) active_->switch_to(activity);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      if (active_ != nullptr) active_->switch_to(outer_);
    }

   private:
    Activity outer_;
  };

 private:
  void switch_to(Activity next) {
    const double now = stopwatch_.seconds();
    seconds_[static_cast<size_t>(current_)] += now - since_;
    since_ = now;
    current_ = next;
  }

  static inline thread_local Profile* active_ = nullptr;
  Stopwatch stopwatch_;
  double since_ = 0, shared_seconds_ = 0;
  uint64_t barriers_ = 0;
  Activity current_ = Activity::kRest;
  std::array<double, 5> seconds_{};
};

}  // namespace plimsoll

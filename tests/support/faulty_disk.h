// A disk that misbehaves in the ways that a real one may, and does the same again for the same seed.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "io/disk.h"

namespace plimsoll {

struct Faults {
  uint64_t seed = 0;
  std::optional<uint64_t> fail_at;          // the read that fails, counted from 0 in the order submitted
  std::optional<uint64_t> delay_at;         // the read that ends only when it is waited for and no other is in flight
  std::function<bool(const Read&)> is_bad;  // asked of every read; those that it picks fail
};

// Reads complete in a random order, and a reap that does not wait often finds nothing. A destination holds rubbish
// until its read is reaped, and for good if the read fails, so that a caller who looks too early is caught.
class FaultyDisk final : public Disk {
 public:
  FaultyDisk(std::unique_ptr<Disk> inner, Faults faults)
      : inner_(std::move(inner)), faults_(std::move(faults)), random_(faults_.seed) {
    held_.reserve(kDepth);
  }

  // Whether the read that fails has been submitted.
  bool fired() const { return faults_.fail_at && submitted_ > *faults_.fail_at; }
  uint64_t submitted() const { return submitted_; }
  size_t in_flight() const { return held_.size() + (delayed_ ? 1 : 0); }

  void submit(std::span<const Read> reads) override {
    CHECK(in_flight() + reads.size() <= kDepth);
    for (const Read& read : reads) {
      std::memset(read.destination, 0xff, read.size);  // a NaN in every float type
      const bool fails = faults_.fail_at == submitted_ || (faults_.is_bad && faults_.is_bad(read));
      if (faults_.delay_at == submitted_++) {
        delayed_ = {read, fails};
      } else {
        held_.push_back({read, fails});
      }
    }
  }

  size_t reap(std::span<Completion> out, bool wait) override {
    if (wait && held_.empty() && delayed_) held_.push_back(*std::exchange(delayed_, std::nullopt));
    const size_t most = std::min(out.size(), held_.size());
    if (most == 0 || (!wait && random_() % 2 == 0)) return 0;
    const size_t count = 1 + random_() % most;
    for (Completion& completion : out.first(count)) {
      std::swap(held_[random_() % held_.size()], held_.back());
      completion = carry_out(held_.back());
      held_.pop_back();
    }
    return count;
  }

  std::string method() const override { return "faulty " + inner_->method(); }

 private:
  struct Held {
    Read read;
    bool fails;
  };

  Completion carry_out(const Held& held) {
    if (held.fails) return {held.read.tag, failed("cannot read file {}: injected fault", held.read.file)};
    Completion completion{};
    inner_->submit({&held.read, 1});
    CHECK(inner_->reap({&completion, 1}, true) == 1);
    return completion;
  }

  std::unique_ptr<Disk> inner_;
  Faults faults_;
  std::mt19937_64 random_;
  std::vector<Held> held_;
  std::optional<Held> delayed_;
  uint64_t submitted_ = 0;
};

}  // namespace plimsoll

#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "plimsoll/result.h"

namespace plimsoll {

// The time and the heap that compiling one schema may take, and the first trouble that it met. Work goes on past any
// trouble, and winds down once a limit is passed.
class SchemaBudget {
 public:
  static constexpr size_t kMostHeld = size_t{4} << 20;

  // `all_steps` is shared by the schemas of one grammar.
  explicit SchemaBudget(size_t& all_steps) : all_steps_(all_steps) {}

  // These are false once any limit is passed.
  bool spend(size_t steps);
  bool hold(size_t bytes);
  void release(size_t bytes) { held_ -= bytes; }

  void exceed(std::string_view limit);
  void cannot_enforce(std::string_view what);
  bool exceeded() const { return excess_.has_value(); }
  Status within_limits() const { return excess_ ? Status(*excess_) : Status(); }
  Status enforced() const { return passed_over_ ? Status(*passed_over_) : within_limits(); }

 private:
  size_t& all_steps_;
  size_t steps_ = 0;
  size_t held_ = 0;
  std::optional<Error> excess_;
  std::optional<Error> passed_over_;
};

// Heap that counts against a budget for as long as its holder lives. A copy counts again.
class HeapCharge {
 public:
  explicit HeapCharge(SchemaBudget& budget, size_t bytes = 0) : budget_(&budget) { grow(bytes); }
  HeapCharge(const HeapCharge& other) : HeapCharge(*other.budget_, other.bytes_) {}
  HeapCharge(HeapCharge&& other) noexcept : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  HeapCharge& operator=(HeapCharge other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~HeapCharge() { budget_->release(bytes_); }

  bool grow(size_t bytes) {
    bytes_ += bytes;
    return budget_->hold(bytes) && budget_->spend(bytes / 128);
  }
  // A vector may have room for twice its items.
  template <class T>
  void push(std::vector<T>& items, std::type_identity_t<T> item) {
    grow(2 * sizeof(T));
    items.push_back(std::move(item));
  }

 private:
  SchemaBudget* budget_;
  size_t bytes_ = 0;
};

}  // namespace plimsoll

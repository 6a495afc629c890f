// What a template may cost. Templates and conversations both come from strangers, so everything is counted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include "base/errors.h"

namespace plimsoll::jinja {

inline constexpr size_t kMostSourceBytes = size_t{256} << 10;
inline constexpr size_t kMostNodes = 100'000;
inline constexpr uint32_t kMostSyntaxDepth = 64;
inline constexpr uint32_t kMostRenderDepth = 400;
inline constexpr int64_t kMostRangeItems = 100'000;

// Thrown inside the interpreter; `parse` and `render` turn it into an Error with the line.
struct TemplateError : std::exception {
  explicit TemplateError(Error cause) : error(std::move(cause)) {}
  Error error;
};

[[noreturn]] void throw_failure(ErrorKind kind, fmt::string_view format, fmt::format_args arguments);

// The template asked for something that has no meaning.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<Args...> format, Args... arguments) {
  throw_failure(ErrorKind::kBadModel, format.str, fmt::make_format_args(arguments...));
}

// The steps, heap and depth left to the one rendering on this thread. It outlives every Value.
class RenderBudget {
 public:
  RenderBudget(Bytes most_output, uint64_t messages);
  RenderBudget(const RenderBudget&) = delete;
  RenderBudget& operator=(const RenderBudget&) = delete;
  ~RenderBudget();

  static Bytes most_heap(Bytes most_output);
  static size_t most_text() { return current_->most_text_; }
  static void check_text(uint64_t size);

  // A step is about the time of one simple expression.
  static void spend(uint64_t steps) {
    if ((current_->steps_ += steps) > current_->most_steps_) out_of_steps();
  }
  static void spend_on_copy(size_t bytes) { spend(1 + bytes / 128); }
  static void spend_on_scan(size_t bytes) { spend(1 + bytes / 8); }

  static void take_heap(size_t bytes);
  static void return_heap(size_t bytes) { current_->heap_ -= with_overhead(bytes); }

  // One level of recursion, in the template or through a nested value.
  class Level {
   public:
    Level() {
      if (++current_->depth_ > kMostRenderDepth) too_deep();
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --current_->depth_; }
  };

  // What malloc takes for a block, at most.
  static constexpr size_t with_overhead(size_t bytes) { return bytes + 24; }

 private:
  [[noreturn]] static void out_of_steps();
  [[noreturn]] static void too_deep();

  static inline constinit thread_local RenderBudget* current_ = nullptr;
  size_t most_text_;
  uint64_t most_heap_;
  uint64_t most_steps_;
  uint64_t heap_ = 0;
  uint64_t steps_ = 0;
  uint32_t depth_ = 0;
};

template <class T>
struct BudgetAllocator {
  using value_type = T;

  BudgetAllocator() = default;
  template <class Other>
  explicit BudgetAllocator(const BudgetAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) {
    RenderBudget::take_heap(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* block, size_t count) {
    RenderBudget::return_heap(count * sizeof(T));
    std::allocator<T>().deallocate(block, count);
  }
  bool operator==(const BudgetAllocator&) const = default;
};

template <class T>
using Vector = std::vector<T, BudgetAllocator<T>>;

}  // namespace plimsoll::jinja

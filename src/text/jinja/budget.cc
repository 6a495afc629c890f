#include "text/jinja/budget.h"

#include <algorithm>

namespace plimsoll::jinja {
namespace {

constexpr Bytes kLongestText = GiB(1);  // so that offsets fit 32 bits
constexpr Bytes kBaseHeap = MiB(2);
constexpr uint64_t kHeapPerOutputByte = 8;
constexpr uint64_t kBaseSteps = 4'000'000;
constexpr uint64_t kStepsPerOutputByte = 32;
constexpr uint64_t kMostStepsForText = 200'000'000;
constexpr uint64_t kStepsPerPair = 64;
constexpr uint64_t kTextBytesPerStep = 32;

// For each message, published templates may look at every other, or copy all the text so far.
uint64_t most_steps(uint64_t most_text, uint64_t messages) {
  const uint64_t for_each_message = kStepsPerPair * messages + most_text / kTextBytesPerStep;
  return std::min(kMostStepsForText, kBaseSteps + kStepsPerOutputByte * most_text) + messages * for_each_message;
}

}  // namespace

void throw_failure(ErrorKind kind, fmt::string_view format, fmt::format_args arguments) {
  throw TemplateError(format_error(kind, format, arguments));
}

RenderBudget::RenderBudget(Bytes most_output, uint64_t messages)
    : most_text_(std::min(most_output, kLongestText).count()),
      most_heap_(most_heap(most_output).count()),
      most_steps_(most_steps(most_text_, messages)) {
  CHECK(current_ == nullptr);
  current_ = this;
}

RenderBudget::~RenderBudget() { current_ = nullptr; }

Bytes RenderBudget::most_heap(Bytes most_output) {
  return kBaseHeap + std::min(most_output, kLongestText) * kHeapPerOutputByte;
}

void RenderBudget::check_text(uint64_t size) {
  if (size <= most_text()) return;
  throw TemplateError(does_not_fit("the prompt is longer than {}; shorten the conversation", Bytes(most_text())));
}

void RenderBudget::take_heap(size_t bytes) {
  if (with_overhead(bytes) > current_->most_heap_ - current_->heap_) {
    throw TemplateError(does_not_fit("it needs more than {} of memory; shorten the conversation or send fewer tools",
                                     Bytes(current_->most_heap_)));
  }
  current_->heap_ += with_overhead(bytes);
}

void RenderBudget::out_of_steps() {
  throw TemplateError(does_not_fit("it takes more than {} steps; shorten the conversation, or use a simpler template",
                                   current_->most_steps_));
}

void RenderBudget::too_deep() { fail("calls, expressions or values nest more than {} deep", kMostRenderDepth); }

}  // namespace plimsoll::jinja

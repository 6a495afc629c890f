#include "text/grammar/budget.h"

#include "base/errors.h"
#include "base/utf8.h"

namespace plimsoll {
namespace {

constexpr size_t kMostSteps = 10'000'000;
constexpr size_t kMostStepsInAll = 40'000'000;
constexpr size_t kMostQuotedBytes = 300;

}  // namespace

bool SchemaBudget::spend(size_t steps) {
  steps_ += steps;
  all_steps_ += steps;
  if (steps_ > kMostSteps || all_steps_ > kMostStepsInAll) exceed("takes too long to compile");
  return !exceeded();
}

bool SchemaBudget::hold(size_t bytes) {
  held_ += bytes;
  if (held_ > kMostHeld) exceed("takes too much memory to compile");
  return !exceeded();
}

void SchemaBudget::exceed(std::string_view limit) {
  if (!excess_) excess_ = bad_usage("the schema {}; simplify it", limit);
}

void SchemaBudget::cannot_enforce(std::string_view what) {
  if (passed_over_ || excess_) return;
  what = what.substr(0, valid_utf8_size(what.substr(0, kMostQuotedBytes)));
  passed_over_ = bad_usage("the schema's {} cannot be enforced while sampling; leave it out", what);
}

}  // namespace plimsoll

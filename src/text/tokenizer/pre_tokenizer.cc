#include "text/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "formats/heap_use.h"
#include "text/tokenizer/unicode.h"

namespace plimsoll::tokenizing {
namespace {

constexpr size_t kMostSteps = 16;

bool joins(SplitBehavior behavior, bool previous_matched, bool matched) {
  switch (behavior) {
    case SplitBehavior::kMergedWithPrevious:
      return matched && !previous_matched;
    case SplitBehavior::kMergedWithNext:
      return previous_matched && !matched;
    case SplitBehavior::kContiguous:
      return matched == previous_matched;
    default:
      return false;
  }
}

// Calls visit(range, matched) for each match and each stretch between matches, in order.
template <class Visit>
Status for_each_stretch(const Pattern& pattern, std::string_view text, Searcher& searcher, const Visit& visit) {
  size_t done = 0;
  for (size_t from = 0; from < text.size();) {
    TRY_ASSIGN(const std::optional<TextRange> match, searcher.find(pattern, text, from));
    if (!match) break;
    if (match->begin > done) TRY(visit(TextRange{done, match->begin}, false));
    if (match->size() > 0) TRY(visit(*match, true));
    done = match->end;
    from = match->size() > 0 ? done : done + first_character(text.substr(done)).size;
  }
  return done < text.size() ? visit(TextRange{done, text.size()}, false) : Status();
}

}  // namespace

// Passes each piece that a step makes straight on to the next step.
class PreTokenizer::Run {
 public:
  Run(const PreTokenizer& owner, Searcher& searcher, const WordSink& sink)
      : owner_(owner), searcher_(searcher), sink_(sink) {}

  Status from_step(size_t step, std::string_view text, bool first) {
    if (text.empty()) return {};
    if (step == owner_.steps_.size()) {
      sink_(text);
      return {};
    }
    return std::visit([&](const auto& kind) { return apply(kind, step, text, first); }, owner_.steps_[step]);
  }

 private:
  Status apply(const Split& split, size_t step, std::string_view text, bool first) {
    TextRange piece;
    bool previous_matched = false;
    const auto pass_on = [&] {
      return from_step(step + 1, text.substr(piece.begin, piece.size()), first && piece.begin == 0);
    };
    const auto take = [&](TextRange stretch, bool found) -> Status {
      const bool matched = found != split.inverted;
      if (matched && split.behavior == SplitBehavior::kRemoved) return {};
      if (!joins(split.behavior, std::exchange(previous_matched, matched), matched)) {
        TRY(pass_on());
        piece.begin = stretch.begin;
      }
      piece.end = stretch.end;
      return {};
    };
    TRY(for_each_stretch(*owner_.patterns_[step], text, searcher_, take));
    return pass_on();
  }

  Status apply(const PrefixSpace& /*kind*/, size_t step, std::string_view text, bool first) {
    if (text.starts_with(' ')) return from_step(step + 1, text, first);
    return from_step(step + 1, std::string(" ").append(text), first);
  }

  Status apply(const MarkSpaces& mark, size_t step, std::string_view text, bool first) {
    const bool wanted =
        mark.prefix == MarkSpaces::Prefix::kAlways || (mark.prefix == MarkSpaces::Prefix::kFirst && first);
    const bool present = text.starts_with(' ') || text.starts_with(kSpaceMark);
    return from_step(step + 1, mark_spaces(text, wanted && !present), first);
  }

  const PreTokenizer& owner_;
  Searcher& searcher_;
  const WordSink& sink_;
};

Result<PreTokenizer> PreTokenizer::compile(std::vector<PreTokenizerStep> steps) {
  if (steps.size() > kMostSteps) {
    return bad_model("the pre-tokenizer has {} steps; the most is {}", steps.size(), kMostSteps);
  }
  PreTokenizer result;
  result.patterns_.resize(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (const auto* split = std::get_if<Split>(&steps[i])) {
      TRY_ASSIGN(result.patterns_[i], Pattern::compile(split->pattern));
    }
  }
  result.steps_ = std::move(steps);
  return result;
}

Status PreTokenizer::split(std::string_view text, bool first, Searcher& searcher, const WordSink& sink) const {
  return Run(*this, searcher, sink).from_step(0, text, first);
}

bool PreTokenizer::adds_space_prefix() const {
  return std::ranges::any_of(steps_, [](const PreTokenizerStep& step) {
    const auto* mark = std::get_if<MarkSpaces>(&step);
    return mark != nullptr ? mark->prefix != MarkSpaces::Prefix::kNever : std::holds_alternative<PrefixSpace>(step);
  });
}

Bytes PreTokenizer::heap_bytes() const {
  Bytes total = heap_of(steps_) + heap_of(patterns_);
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (const auto& pattern = patterns_[i])
      total += pattern->heap_bytes() + heap_of(std::get<Split>(steps_[i]).pattern);
  }
  return total;
}

Bytes PreTokenizer::compiling_heap_bytes() const {
  Bytes most;
  for (const std::optional<Pattern>& pattern : patterns_) {
    if (pattern) most = std::max(most, pattern->compiling_heap_bytes());
  }
  return most;
}

}  // namespace plimsoll::tokenizing

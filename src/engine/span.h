// Where weights stream, a step reads all that are not in memory. So a long prompt becomes one long step, a span.
#pragma once

#include "engine/runner.h"

namespace plimsoll {

// What a step of this many rows would take.
using NeedOfRows = FunctionRef<MemoryNeed(uint32_t rows)>;

// The most rows of an ordinary step, up to `limit`, whose need `fits`. They give way to dense weights, but for a few.
uint32_t most_step_rows(const MemoryPool& memory, uint32_t limit, NeedOfRows need_of_rows,
                        FunctionRef<bool(const MemoryNeed&)> fits);

struct SpanShape {
  uint32_t rows, chunk;
};

// Nothing where an ordinary step would do as well for `wanted` rows, or a span is under way.
std::optional<SpanShape> choose_span(const Runner& runner, uint32_t wanted, NeedOfRows need_of_rows);

// A span that is under way. It holds the scratch for as long as it lives.
class Span {
 public:
  // It adds the rows to their contexts, which are good for nothing until it has finished.
  static Result<std::unique_ptr<Span>> begin(Runner& runner, std::span<const Work> work, uint32_t chunk);
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() { runner_.memory().hold_scratch(false); }

  // Goes on until it has finished, or `pauses`. After an error it cannot go on.
  Status advance(Bytes other, StepProgress progress, FunctionRef<bool()> pauses, LogitSink sink) {
    return runner_.advance_span(segments_, cursor_, other, progress, pauses, sink);
  }
  bool finished() const { return cursor_.finished; }

 private:
  Span(Runner& runner, uint32_t chunk) : runner_(runner), cursor_{chunk} {}

  Runner& runner_;
  SpanCursor cursor_;
  std::vector<Segment> segments_;
};

}  // namespace plimsoll

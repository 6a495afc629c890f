#pragma once

#include "base/function_ref.h"
#include "model/page_layout.h"
#include "model/step_rows.h"

namespace plimsoll {

// Told the share of the step that is done, before each sublayer. Returning false cancels the step.
using StepProgress = FunctionRef<bool(float done)>;
// Given the logits that follow one token of one segment. It is called only once every sublayer has succeeded, but a
// head that streams can still fail after some calls.
using LogitSink = FunctionRef<void(size_t segment, uint32_t token, std::span<const float> logits)>;

// The one forward pass. It never uses the heap.
//
// While the spec is drafting, it also fills the draft layer's cache: each row from its token and the state of the row
// before, which for a segment's first row is Segment::draft_state. A wrong or missing state makes drafts worse, and
// never changes the trunk's logits.
Status forward(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, StepProgress progress,
               LogitSink sink);

// How far a span has come.
struct SpanCursor {
  uint32_t chunk = 0;  // the rows that it takes at a time
  uint32_t sublayer = 0, row = 0;
  bool finished = false;
};

// As forward(), with the same results, for a step of more rows than the scratch holds. It takes them all through one
// sublayer before the next, and so reads each weight once. Whenever `pauses` says so after a chunk, it returns with its
// cursor, and steps of other sequences may run on the same scratch before it is called again.
Status forward_span(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, SpanCursor& cursor,
                    StepProgress progress, FunctionRef<bool()> pauses, LogitSink sink);

// A step through the draft layer alone, for a spec that is drafting. Each segment is one token, appended to its context
// as for forward(), with the state of the row before. The logits guess the next token, and the state that comes out is
// the previous state for drafting on from that guess.
//
// Only the draft layer's part of each row is filled, so rewind the context before the next forward().
Status draft(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, LogitSink sink);

}  // namespace plimsoll

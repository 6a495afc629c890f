#pragma once

#include "base/function_ref.h"
#include "model/page_layout.h"

namespace plimsoll {

// The most rows whose logits are computed at once.
inline constexpr uint32_t kMostLogitRows = 16;

// What the device must hold for steps of up to this many rows.
ScratchShape scratch_shape(const ModelSpec& spec, uint32_t rows);

// Told the share of the step that is done, before each sublayer. Returning false cancels the step.
using StepProgress = FunctionRef<bool(float done)>;
// Given the logits that follow one token of one segment. It is called only once every sublayer has succeeded.
using LogitSink = FunctionRef<void(size_t segment, uint32_t token, std::span<const float> logits)>;

// The one forward pass. It never uses the heap.
//
// While the spec is drafting, it also fills the draft layer's cache: each row from its token and the state of the row
// before, which for a segment's first row is Segment::previous_state. A wrong or missing state makes drafts worse, and
// never changes the trunk's logits. Segment::states are written before `sink` is first called.
Status forward(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, StepProgress progress,
               LogitSink sink);

// A step through the draft layer alone, for a spec that is drafting. Each segment is one token, appended to its context
// as for forward(), with the state of the row before. The logits guess the next token, and the state that comes out is
// the previous state for drafting on from that guess.
//
// Only the draft layer's part of each row is filled, so truncate the context before the next forward().
Status draft(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, LogitSink sink);

}  // namespace plimsoll

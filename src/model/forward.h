#pragma once

#include "base/function_ref.h"
#include "model/device.h"
#include "model/spec.h"

namespace plimsoll {

// Told the share of the step that is done, before each layer. Returning false cancels the step.
using StepProgress = FunctionRef<bool(float done)>;
// Given the logits that follow one token of one segment. It is called only once every layer has succeeded.
using LogitSink = FunctionRef<void(size_t segment, uint32_t token, std::span<const float> logits)>;

// The one forward pass. It never uses the heap.
Status forward(const ModelSpec& spec, Device& device, Batch batch, StepProgress progress, LogitSink sink);

}  // namespace plimsoll

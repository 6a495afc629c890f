#include "model/residual/streams.h"

namespace plimsoll {

void GatedStreams::needs(Needs& needs) const {
  needs.add_matrices({down, up, inject});
  needs.add_vectors({norm});
}

GatedStreams::Scratch GatedStreams::carve(ScratchArena& arena) const {
  return {.normed = arena.take(down.columns), .low = arena.take(down.rows), .gates = arena.take(up.rows)};
}

void GatedStreams::read(const Step& step) const {
  Device& device = step.device;
  ScratchArena arena(BufferId::kBlock, step.input.rows);
  const Scratch scratch = carve(arena);
  const DeviceFloats normed = scratch.normed.as_heads(step.input.size);
  device.rms_norm(step.streams.as_heads(normed.size), norm, step.epsilon, normed);
  device.multiply(scratch.normed, {{down, scratch.low}, {inject, step.stream_weights.take_values(0, normed.heads)}});
  device.divide(scratch.low, static_cast<float>(normed.heads));
  device.gate_by_sigmoid(scratch.low, scratch.low);
  device.multiply(scratch.low, {{up, scratch.gates}});
  device.gather_gated(normed, scratch.gates.as_heads(normed.size), step.input);
}

void GatedStreams::write(const Step& step) const {
  const DeviceFloats weights = step.stream_weights.take_values(0, inject.rows);
  step.device.divide(weights, static_cast<float>(weights.size));
  step.device.sigmoid(weights);
  step.device.scale(weights, 2);
  step.device.scatter(step.output, weights, step.streams.as_heads(step.output.size));
}

}  // namespace plimsoll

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

void MixedStreams::needs(Needs& needs) const {
  needs.add_matrices({weights});
  needs.add_vectors({weighing.scales, weighing.bias, norm});
}

void MixedStreams::read(const Step& step) const {
  Device& device = step.device;
  const DeviceFloats streams = step.streams.as_heads(step.input.size);
  if (weights.present()) {
    ScratchArena arena(BufferId::kBlock, step.input.rows);
    const DeviceFloats normed = carve(arena), all = step.stream_weights.take_values(0, weights.rows);
    device.rms_norm(step.streams, {}, step.epsilon, normed);
    device.multiply(normed, {{weights, all}});
    device.weigh_streams(all, weighing, streams.heads);
    device.gather(streams, all.take_values(0, streams.heads), step.input);
  } else {
    device.clear(step.input);
    for (uint32_t i = 0; i < streams.heads; ++i)
      device.add(streams.take_heads(i, 1), 1 / static_cast<float>(streams.heads), step.input);
  }
  device.rms_norm(step.input, norm, step.epsilon, step.input);
}

void MixedStreams::write(const Step& step) const {
  const DeviceFloats streams = step.streams.as_heads(step.output.size);
  const uint32_t count = streams.heads;
  step.device.mix(streams, step.stream_weights.take_values(2 * count, count * count));
  step.device.scatter(step.output, step.stream_weights.take_values(count, count), streams);
}

}  // namespace plimsoll

#include "model/residual/depth.h"

namespace plimsoll {
namespace {

constexpr float kEpsilon = 1e-6F;  // of the streams' norms, whatever the model's is

DeviceFloats streams_of(const Step& step, uint32_t first, uint32_t count = 1) {
  return step.streams.as_heads(step.input.size).take_heads(first, count);
}

DeviceFloats last_streams(const Step& step, uint32_t count) {
  return streams_of(step, step.streams.size / step.input.size - count, count);
}

void pass_message(const Step& step, const MessageGate& gate, const DepthResidual::Scratch& scratch, DeviceFloats rows) {
  Device& device = step.device;
  device.rms_norm(rows, {}, step.epsilon, scratch.both.take_values(0, rows.size));
  device.rms_norm(scratch.message, {}, step.epsilon, scratch.both.take_values(rows.size, rows.size));
  device.multiply(scratch.both, {{gate.down, scratch.low}});
  device.multiply(scratch.low, {{gate.gain, scratch.gain}, {gate.forget, scratch.forget}});
  device.soft_cap(scratch.gain, 1);
  device.soft_cap(scratch.forget, 1);
  device.scale(scratch.gain, scratch.message);
  device.scale(scratch.forget, rows);
  device.add(scratch.forget, -1, rows);
  device.add(scratch.gain, 1, rows);
}

}  // namespace

void DepthResidual::needs(Needs& needs) const {
  for (const DepthInput& input : inputs) {
    needs.add_vectors({input.query, input.norm});
    if (!input.gate) continue;
    needs.add_vectors({input.gate->query});
    needs.add_matrices({input.gate->down, input.gate->gain, input.gate->forget});
  }
}

DepthResidual::Scratch DepthResidual::carve(ScratchArena& arena) const {
  const MessageGate gate = inputs.front().gate.value_or(MessageGate());
  return {.message = arena.take(gate.gain.rows),
          .both = arena.take(gate.down.columns),
          .low = arena.take(gate.down.rows),
          .gain = arena.take(gate.gain.rows),
          .forget = arena.take(gate.forget.rows)};
}

// The normed stream in hand follows the saved ones, so saving it takes only counting it among them.
void DepthResidual::read(const Step& step) const {
  Device& device = step.device;
  ScratchArena arena(BufferId::kBlock, step.input.rows);
  const Scratch scratch = carve(arena);
  if (!repeats) device.rms_norm(streams_of(step, 0), {}, kEpsilon, streams_of(step, 1 + saved));
  for (const DepthInput& input : inputs) {
    const DeviceFloats rows = input.carried.empty() ? step.input : step.carried<float>(input.carried);
    if (input.query.present()) {
      device.attend_to_streams(streams_of(step, 1, saved + 1), input.query, rows);
    } else {
      device.copy(streams_of(step, 0), rows);
    }
    if (input.gate) {
      device.attend_to_streams(last_streams(step, messages), input.gate->query, scratch.message);
      pass_message(step, *input.gate, scratch, rows);
    }
    device.rms_norm(rows, input.norm, step.epsilon, rows);
  }
}

void DepthResidual::write(const Step& step) const {
  Device& device = step.device;
  if (saves) return device.copy(step.output, streams_of(step, 0));
  device.add(step.output, 1, streams_of(step, 0));
  if (!ends_pass) return;
  device.rms_norm(streams_of(step, 0), {}, kEpsilon, streams_of(step, 1 + saved));
  device.copy(streams_of(step, 2 + saved - messages, messages), last_streams(step, messages));
}

}  // namespace plimsoll

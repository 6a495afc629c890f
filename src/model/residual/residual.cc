#include "model/residual/residual.h"

namespace plimsoll {

void PlainResidual::needs(Needs& needs) const { needs.add_vectors({norm}); }

void PlainResidual::read(const Step& step) const { step.device.rms_norm(step.streams, norm, step.epsilon, step.input); }

void PlainResidual::write(const Step& step) const { step.device.add(step.output, scale, step.streams); }

void RescaledResidual::needs(Needs& needs) const {
  needs.add_vectors({norm, of_stream.bias, of_stream.scale, of_output.bias, of_output.scale});
}

void RescaledResidual::read(const Step& step) const {
  step.device.rms_norm(step.streams, norm, step.epsilon, step.input);
}

void RescaledResidual::write(const Step& step) const {
  step.device.rescale(step.streams, of_stream.bias, of_stream.scale);
  step.device.rescale(step.output, of_output.bias, of_output.scale);
  step.device.add(step.output, 1, step.streams);
}

void SandwichResidual::needs(Needs& needs) const { needs.add_vectors({norm, output_norm, stream_scale}); }

void SandwichResidual::read(const Step& step) const {
  step.device.rms_norm(step.streams, norm, step.epsilon, step.input);
}

void SandwichResidual::write(const Step& step) const {
  step.device.rms_norm(step.output, output_norm, output_epsilon.value_or(step.epsilon), step.output);
  step.device.add(step.output, 1, step.streams);
  if (stream_scale.present()) step.device.scale(step.streams, stream_scale, step.streams);
}

void WeightedResidual::needs(Needs& needs) const { needs.add_vectors({norm, stream_scale, output_scale, bias}); }

void WeightedResidual::read(const Step& step) const {
  step.device.rms_norm(step.streams, norm, step.epsilon, step.input);
}

// The block has done with its input, so the old stream waits there.
void WeightedResidual::write(const Step& step) const {
  step.device.copy(step.streams, step.input);
  step.device.clear(step.streams);
  step.device.add_bias(step.streams, bias);
  step.device.add(step.input, stream_scale, step.streams);
  step.device.add(step.output, output_scale, step.streams);
}

void PostNormResidual::needs(Needs& needs) const { needs.add_vectors({gains, bias}); }

void PostNormResidual::read(const Step& step) const { step.device.copy(step.streams, step.input); }

void PostNormResidual::write(const Step& step) const {
  step.device.add(step.output, 1, step.streams);
  step.device.subtract_mean(step.streams);
  step.device.rms_norm(step.streams, gains, step.epsilon, step.streams);
  step.device.add_bias(step.streams, bias);
}

Needs needs_of(const Residual& residual) {
  Needs needs;
  std::visit([&](const auto& kind) { kind.needs(needs); }, residual);
  return needs;
}

void measure(const Residual& residual, ScratchArena& arena) {
  const auto carve = [&]<class Kind>(const Kind& kind) {
    if constexpr (requires { &Kind::carve; }) kind.carve(arena);
  };
  std::visit(carve, residual);
}

void read_input(const Residual& residual, const Step& step) {
  std::visit([&](const auto& kind) { kind.read(step); }, residual);
}

void write_output(const Residual& residual, const Step& step) {
  std::visit([&](const auto& kind) { kind.write(step); }, residual);
}

}  // namespace plimsoll

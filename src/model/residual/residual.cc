#include "model/residual/residual.h"

namespace plimsoll {

void PlainResidual::needs(Needs& needs) const { needs.add_vectors({norm}); }

void PlainResidual::read(const Step& step, DeviceFloats stream) const {
  step.device.rms_norm(stream, norm, step.epsilon, step.input);
}

void PlainResidual::write(const Step& step, DeviceFloats stream) const { step.device.add(step.output, scale, stream); }

void RescaledResidual::needs(Needs& needs) const {
  needs.add_vectors({norm, of_stream.bias, of_stream.scale, of_output.bias, of_output.scale});
}

void RescaledResidual::read(const Step& step, DeviceFloats stream) const {
  step.device.rms_norm(stream, norm, step.epsilon, step.input);
}

void RescaledResidual::write(const Step& step, DeviceFloats stream) const {
  step.device.rescale(stream, of_stream.bias, of_stream.scale);
  step.device.rescale(step.output, of_output.bias, of_output.scale);
  step.device.add(step.output, 1, stream);
}

void SandwichResidual::needs(Needs& needs) const { needs.add_vectors({norm, output_norm, stream_scale}); }

void SandwichResidual::read(const Step& step, DeviceFloats stream) const {
  step.device.rms_norm(stream, norm, step.epsilon, step.input);
}

void SandwichResidual::write(const Step& step, DeviceFloats stream) const {
  step.device.rms_norm(step.output, output_norm, step.epsilon, step.output);
  step.device.add(step.output, 1, stream);
  if (stream_scale.present()) step.device.scale(stream, stream_scale, stream);
}

void WeightedResidual::needs(Needs& needs) const { needs.add_vectors({norm, stream_scale, output_scale, bias}); }

void WeightedResidual::read(const Step& step, DeviceFloats stream) const {
  step.device.rms_norm(stream, norm, step.epsilon, step.input);
}

// The block has done with its input, so the old stream waits there.
void WeightedResidual::write(const Step& step, DeviceFloats stream) const {
  step.device.copy(stream, step.input);
  step.device.clear(stream);
  step.device.add_bias(stream, bias);
  step.device.add(step.input, stream_scale, stream);
  step.device.add(step.output, output_scale, stream);
}

}  // namespace plimsoll

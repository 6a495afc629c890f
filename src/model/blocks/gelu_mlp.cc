#include "model/blocks/gelu_mlp.h"

#include "model/blocks/mlp.h"

namespace plimsoll::modeling {

void GeluMlp::needs(Needs& needs) const {
  needs.add_divisible({up, down});
  needs.add_vectors({up_bias, down_bias});
}

Status GeluMlp::run(const Step& step, const DeviceFloats& hidden) const {
  step.device.multiply(step.input, {{up, hidden}});
  step.device.add_bias(hidden, up_bias);
  step.device.gelu(hidden);
  step.device.multiply(hidden, {{down, step.output}});
  step.device.add_bias(step.output, down_bias);
  return {};
}

GeluMlp read_gelu_mlp(const Layer& layer, Name up, Name down) {
  if (const std::string_view stated = layer.settings.text_or({"", "hidden_act"}, "gelu"); stated != "gelu")
    layer.settings.refuse("hidden_act is \"{}\", but only gelu is supported in this family", printable(stated));
  const uint32_t inner = layer.settings.count(kFeedForwardWidth, kMostWidth);
  return {layer.tensors.matrix(layer.weight(up), inner, layer.width), layer.tensors.vector(layer.bias(up), inner),
          layer.tensors.matrix(layer.weight(down), layer.width, inner),
          layer.tensors.vector(layer.bias(down), layer.width)};
}

}  // namespace plimsoll::modeling

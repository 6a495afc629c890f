#include "model/blocks/short_convolution.h"

#include <cmath>
#include <numeric>

#include "kernels/recurrence.h"

namespace plimsoll::modeling {

void ShortConvolution::needs(Needs& needs) const {
  needs.add_vectors({taps});
  needs.state_floats += state_floats();
  needs.state_inputs += channels();
}

void ShortConvolution::run(const Step& step, DeviceFloats values, StateFloats history, DeviceFloats added) const {
  const uint32_t together = std::gcd(values.size / added.heads, kMostConvolvedChannels);
  step.device.convolve(values.as_heads(together),
                       {.weights = taps, .by_lag = by_lag, .adds_input = true, .added = added}, history);
  step.device.scale(values, 1 / std::sqrt(static_cast<float>(length + added.size + 1)));
}

ShortConvolution read_short_convolution(const Layer& layer, Name name, uint32_t channels, bool dynamic) {
  Settings& settings = layer.settings;
  const uint32_t length = settings.count({"shortconv.l_cache", "conv_kernel_size"}, kMostTaps);
  if (channels % kConvolvedChannelStep != 0) {
    settings.refuse("tensor {} would have {} channels, but they must be a multiple of {}", layer.weight(name), channels,
                    kConvolvedChannelStep);
  }
  if (!dynamic || settings.is_gguf())
    return {layer.tensors.taps(layer.weight(name), channels, 1, length), false, length};
  return {layer.tensors.floats(layer.path(name.checkpoint) + ".static_w", length, channels), true, length};
}

void ConvolvedMoe::needs(Needs& needs) const {
  moe.needs(needs);
  convolution.needs(needs);
}

Status ConvolvedMoe::run(const Step& step, const Moe::Scratch& scratch) const {
  TRY(moe.run(step, scratch));
  convolution.run(step, step.output, step.context->state);
  return {};
}

}  // namespace plimsoll::modeling

#pragma once

#include <memory>

#include "model/cpu/step.h"
#include "model/device.h"

namespace plimsoll {

struct ScratchSize {
  Bytes total;
  Bytes largest_buffer;
};

// What the CPU device holds after resize_scratch(rows).
ScratchSize cpu_scratch_size(const ModelSpec& spec, uint32_t rows);

// Shows its step, so that a GPU can take some of the blocks.
class HostDevice : public Device {
 public:
  virtual const Step& step() const = 0;
};

std::unique_ptr<HostDevice> make_cpu_device(const Resources& resources);

// The model's rotary frequencies, with the divisors that its weights may hold.
std::vector<float> rope_frequencies(const ModelSpec& spec, const ResidentWeights& weights);

}  // namespace plimsoll

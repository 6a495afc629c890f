// The operations between several residual streams and one.
#include <algorithm>

#include "compute/cpu/cpu_device.h"
#include "kernels/activations.h"
#include "kernels/vector_ops.h"

namespace plimsoll {

void CpuDevice::gather_gated(DeviceFloats streams, DeviceFloats gates, DeviceFloats out) {
  CHECK(gates.heads == streams.heads && gates.size == streams.size && out.size == streams.size);
  const HostRows from = host(streams), by = host(gates), to = host(out);
  for_rows(streams, [&](uint32_t row) {
    std::fill_n(to[row], out.size, 0.0F);
    for (uint32_t stream = 0; stream < streams.heads; ++stream) {
      float* gated = by.at(row, stream);
      plimsoll::gate_by_sigmoid(from.at(row, stream), gated, out.size, gated);
      add_scaled(gated, 1 / static_cast<float>(streams.heads), out.size, to[row]);
    }
  });
}

void CpuDevice::scatter(DeviceFloats values, DeviceFloats weights, DeviceFloats streams) {
  CHECK(weights.size == streams.heads && values.size == streams.size);
  const HostRows from = host(values), by = host(weights), to = host(streams);
  for_heads(streams, [&](uint32_t row, uint32_t stream) {
    add_scaled(from[row], by[row][stream], values.size, to.at(row, stream));
  });
}

}  // namespace plimsoll

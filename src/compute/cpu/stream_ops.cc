// The operations between several residual streams and one.
#include <algorithm>
#include <cmath>

#include "base/portable_math.h"
#include "compute/cpu/cpu_device.h"
#include "compute/cpu/scalars.h"
#include "kernels/activations.h"
#include "kernels/vector_ops.h"

namespace plimsoll {
namespace {

// Of each line of an n by n matrix, whose values lie `along` apart.
void normalize_lines(float* matrix, size_t n, size_t along, float epsilon) {
  for (size_t line = 0; line < n; ++line) {
    float* first = matrix + line * (along == 1 ? n : 1);
    float sum = 0;
    for (size_t i = 0; i < n; ++i) sum += first[i * along];
    for (size_t i = 0; i < n; ++i) first[i * along] /= sum + epsilon;
  }
}

void sinkhorn(float* matrix, size_t n, const StreamWeighing& weighing) {
  for (float* row = matrix; row < matrix + n * n; row += n) {
    const float highest = *std::max_element(row, row + n);
    for (float& value : std::span(row, n)) value = exponential(value - highest);
  }
  normalize_lines(matrix, n, 1, 0);
  for (float& value : std::span(matrix, n * n)) value += weighing.epsilon;
  for (uint32_t round = 0; round < weighing.rounds; ++round) {
    if (round > 0) normalize_lines(matrix, n, 1, weighing.epsilon);
    normalize_lines(matrix, n, n, weighing.epsilon);
  }
}

}  // namespace

void CpuDevice::weigh_streams(DeviceFloats weights, const StreamWeighing& weighing, uint32_t streams) {
  CHECK(weights.size == weighing.bias.columns &&
        weights.size == streams * (weighing.scales.columns > 1 ? 2 + streams : 1));
  const HostRows at = host(weights);
  const float *scales = weights_.floats(weighing.scales), *bias = weights_.floats(weighing.bias);
  pool_.for_each(weights.rows, [&](uint32_t row) {
    for (uint32_t i = 0; i < weights.size; ++i) {
      const uint32_t part = std::min(i / streams, 2U);
      float& value = at[row][i];
      value = value * scales[part] + bias[i];
      if (part == 0) value = sigmoid_of(value) + weighing.epsilon;
      if (part == 1) value = 2 * sigmoid_of(value);
    }
    if (weights.size > streams) sinkhorn(at[row] + size_t{2} * streams, streams, weighing);
  });
}

void CpuDevice::gather(DeviceFloats streams, DeviceFloats weights, DeviceFloats out) {
  CHECK(weights.size == streams.heads && out.size == streams.size);
  const HostRows from = host(streams), by = host(weights), to = host(out);
  for_rows(streams, [&](uint32_t row) {
    std::fill_n(to[row], out.size, 0.0F);
    for (uint32_t i = 0; i < streams.heads; ++i) add_scaled(from.at(row, i), by[row][i], out.size, to[row]);
  });
}

void CpuDevice::attend_to_streams(DeviceFloats streams, const StoredMatrix& query, DeviceFloats out) {
  CHECK(streams.heads <= kMostSavedStreams && query.columns == streams.size && out.size == streams.size);
  const HostRows from = host(streams), to = host(out);
  const float* asked = weights_.floats(query);
  const float scale = 1 / std::sqrt(static_cast<float>(streams.size));
  for_rows(streams, [&](uint32_t row) {
    float storage[kMostSavedStreams]{};
    const std::span weights(storage, streams.heads);
    for (uint32_t i = 0; i < streams.heads; ++i) weights[i] = sum_of_products(from.at(row, i), asked, out.size) * scale;
    const float highest = std::ranges::max(weights);
    float total = 0;
    for (float& weight : weights) total += weight = portable::exp(weight - highest);
    std::fill_n(to[row], out.size, 0.0F);
    for (uint32_t i = 0; i < streams.heads; ++i) add_scaled(from.at(row, i), weights[i] / total, out.size, to[row]);
  });
}

void CpuDevice::mix(DeviceFloats streams, DeviceFloats weights) {
  constexpr uint32_t kStrip = 512;
  const uint32_t n = streams.heads;
  CHECK(n <= kMostStreams && weights.size == n * n);
  const HostRows at = host(streams), by = host(weights);
  for_rows(streams, [&](uint32_t row) {
    float before[kMostStreams][kStrip];
    for (uint32_t first = 0; first < streams.size; first += kStrip) {
      const uint32_t count = std::min(kStrip, streams.size - first);
      for (uint32_t i = 0; i < n; ++i) std::copy_n(at.at(row, i) + first, count, before[i]);
      for (uint32_t j = 0; j < n; ++j) {
        std::fill_n(at.at(row, j) + first, count, 0.0F);
        for (uint32_t i = 0; i < n; ++i) add_scaled(before[i], by[row][i * n + j], count, at.at(row, j) + first);
      }
    }
  });
}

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

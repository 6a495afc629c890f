// The operations that take each row by itself.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/portable_math.h"
#include "compute/cpu/cpu_device.h"
#include "compute/cpu/scalars.h"
#include "compute/rope_frequencies.h"
#include "kernels/activations.h"
#include "kernels/tanh.h"
#include "kernels/vector_ops.h"

namespace plimsoll {
namespace {

bool same_shape(const DeviceFloats& a, const DeviceFloats& b) {
  return a.rows == b.rows && a.heads == b.heads && a.size == b.size;
}

bool spans_row(const StoredMatrix& vector, const DeviceFloats& values) {
  return size_t{vector.rows} * vector.columns == size_t{values.heads} * values.size;
}

void scale_into(const float* values, float factor, uint32_t count, float* out) {
  if (out != values) std::copy_n(values, count, out);
  multiply_by(factor, out, count);
}

}  // namespace

void CpuDevice::clear(DeviceFloats values) {
  const HostRows at = host(values);
  for_heads(values, [&](uint32_t row, uint32_t head) { std::fill_n(at.at(row, head), values.size, 0.0F); });
}

void CpuDevice::copy(DeviceFloats values, DeviceFloats out) {
  CHECK(same_shape(values, out));
  const HostRows from = host(values), to = host(out);
  for_heads(values, [&](uint32_t row, uint32_t head) { std::copy_n(from.at(row, head), out.size, to.at(row, head)); });
}

void CpuDevice::scale(DeviceFloats values, float factor) {
  if (factor == 1) return;
  const HostRows at = host(values);
  for_heads(values, [&](uint32_t row, uint32_t head) { multiply_by(factor, at.at(row, head), values.size); });
}

void CpuDevice::scale(DeviceFloats values, const StoredMatrix& factors, DeviceFloats out) {
  CHECK(same_shape(values, out) && values.heads == 1 && (factors.columns == 1 || spans_row(factors, values)));
  const HostRows from = host(values), to = host(out);
  const float* by = weights_.floats(factors);
  for_rows(values, [&](uint32_t row) {
    if (factors.columns == 1) return scale_into(from[row], *by, values.size, to[row]);
    std::transform(from[row], from[row] + values.size, by, to[row], std::multiplies());
  });
}

void CpuDevice::scale(DeviceFloats values, DeviceFloats factors) {
  CHECK(same_shape(values, factors) && values.heads == 1);
  const HostRows at = host(values), by = host(factors);
  for_rows(values,
           [&](uint32_t row) { std::transform(at[row], at[row] + values.size, by[row], at[row], std::multiplies()); });
}

void CpuDevice::scale_by_position(DeviceFloats values, uint32_t onset, float growth) {
  CHECK(values.heads == 1);
  const HostRows at = host(values);
  for_rows(values, [&](uint32_t row) {
    const float reach = static_cast<float>(places_[row].position + 1) / static_cast<float>(onset);
    if (reach > 1) multiply_by(1 + growth * portable::log(reach), at[row], values.size);
  });
}

void CpuDevice::divide(DeviceFloats values, float divisor) {
  if (divisor == 1) return;
  const HostRows at = host(values);
  for_heads(values, [&](uint32_t row, uint32_t head) {
    for (float& value : std::span(at.at(row, head), values.size)) value /= divisor;
  });
}

void CpuDevice::add(DeviceFloats values, float factor, DeviceFloats total) {
  CHECK(same_shape(values, total));
  const HostRows from = host(values), to = host(total);
  for_heads(values,
            [&](uint32_t row, uint32_t head) { add_scaled(from.at(row, head), factor, total.size, to.at(row, head)); });
}

void CpuDevice::add(DeviceFloats values, const StoredMatrix& factors, DeviceFloats total) {
  if (!factors.present()) return;
  CHECK(same_shape(values, total) && spans_row(factors, values));
  const HostRows from = host(values), to = host(total);
  const float* by = weights_.floats(factors);
  for_heads(values, [&](uint32_t row, size_t head) {
    add_products(from.at(row, head), by + head * total.size, total.size, to.at(row, head));
  });
}

void CpuDevice::add_bias(DeviceFloats values, const StoredMatrix& bias) {
  if (!bias.present()) return;
  CHECK(spans_row(bias, values));
  const HostRows at = host(values);
  const float* offsets = weights_.floats(bias);
  for_heads(values, [&](uint32_t row, size_t head) {
    add_scaled(offsets + head * values.size, 1, values.size, at.at(row, head));
  });
}

void CpuDevice::rescale(DeviceFloats values, const StoredMatrix& bias, const StoredMatrix& factors) {
  if (!factors.present()) return;
  CHECK(values.heads == 1 && spans_row(bias, values) && spans_row(factors, values));
  const HostRows at = host(values);
  const float *offsets = weights_.floats(bias), *by = weights_.floats(factors);
  for_rows(values, [&](uint32_t row) { plimsoll::rescale(at[row], offsets, by, values.size); });
}

void CpuDevice::gelu(DeviceFloats values) {
  const HostRows at = host(values);
  for_heads(values, [&](uint32_t row, uint32_t head) { plimsoll::gelu(at.at(row, head), values.size); });
}

void CpuDevice::clamp(DeviceFloats values, float least, float most) {
  const HostRows at = host(values);
  for_heads(values, [&](uint32_t row, uint32_t head) { plimsoll::clamp(at.at(row, head), values.size, least, most); });
}

void CpuDevice::sigmoid(DeviceFloats values) {
  const HostRows at = host(values);
  for_heads(values, [&](uint32_t row, uint32_t head) {
    for (float& value : std::span(at.at(row, head), values.size)) value = sigmoid_of(value);
  });
}

void CpuDevice::signed_root(DeviceFloats values, float least) {
  const HostRows at = host(values);
  for_heads(values, [&](uint32_t row, uint32_t head) {
    for (float& value : std::span(at.at(row, head), values.size)) {
      if (value != 0) value = std::copysign(std::sqrt(std::max(std::abs(value), least)), value);
    }
  });
}

void CpuDevice::swiglu(DeviceFloats gate, DeviceFloats up) {
  CHECK(same_shape(gate, up));
  const HostRows gates = host(gate), ups = host(up);
  for_heads(gate,
            [&](uint32_t row, uint32_t head) { plimsoll::swiglu(gates.at(row, head), ups.at(row, head), gate.size); });
}

void CpuDevice::geglu(DeviceFloats gate, DeviceFloats up) {
  CHECK(same_shape(gate, up));
  const HostRows gates = host(gate), ups = host(up);
  for_heads(gate,
            [&](uint32_t row, uint32_t head) { plimsoll::geglu(gates.at(row, head), ups.at(row, head), gate.size); });
}

void CpuDevice::soft_cap(DeviceFloats values, float cap) {
  const HostRows at = host(values);
  for_heads(values, [&](uint32_t row, uint32_t head) { plimsoll::soft_cap(at.at(row, head), values.size, cap); });
}

void CpuDevice::gate_by_sigmoid(DeviceFloats values, DeviceFloats gates) {
  CHECK(gates.heads == values.heads && (gates.size == values.size || gates.size == 1));
  const HostRows at = host(values), by = host(gates);
  for_heads(values, [&](uint32_t row, uint32_t head) {
    float* gated = at.at(row, head);
    if (gates.size == 1) return multiply_by(sigmoid_of(*by.at(row, head)), gated, values.size);
    plimsoll::gate_by_sigmoid(gated, by.at(row, head), values.size, gated);
  });
}

void CpuDevice::gate_by_softplus(DeviceFloats values, DeviceFloats gates) {
  CHECK(gates.heads == values.heads && (gates.size == values.size || gates.size == 1));
  const HostRows at = host(values), by = host(gates);
  for_heads(values, [&](uint32_t row, uint32_t head) {
    float* gated = at.at(row, head);
    if (gates.size == 1) return multiply_by(softplus(*by.at(row, head)), gated, values.size);
    for (uint32_t i = 0; i < values.size; ++i) gated[i] *= softplus(by.at(row, head)[i]);
  });
}

void CpuDevice::dot(DeviceFloats a, DeviceFloats b, DeviceFloats out) {
  CHECK(same_shape(a, b) && out.heads == a.heads && out.size == 1);
  const HostRows first = host(a), second = host(b), to = host(out);
  for_heads(a, [&](uint32_t row, uint32_t head) {
    *to.at(row, head) = sum_of_products(first.at(row, head), second.at(row, head), a.size);
  });
}

void CpuDevice::rms_norm(DeviceFloats values, const StoredMatrix& gains, float epsilon, DeviceFloats out) {
  const size_t gains_stride = gains.columns == values.size ? 0 : values.size;
  CHECK(same_shape(values, out) && (!gains.present() || gains_stride == 0 || spans_row(gains, values)));
  const HostRows from = host(values), to = host(out);
  const float* by = weights_.floats(gains);
  for_heads(values, [&](uint32_t row, uint32_t head) {
    const float* run = from.at(row, head);
    if (by != nullptr) return plimsoll::rms_norm(run, by + head * gains_stride, values.size, epsilon, to.at(row, head));
    const float mean_square = sum_of_squares(run, values.size) / static_cast<float>(values.size);
    scale_into(run, 1 / std::sqrt(mean_square + epsilon), values.size, to.at(row, head));
  });
}

void CpuDevice::subtract_mean(DeviceFloats values) {
  const HostRows at = host(values);
  for_heads(values, [&](uint32_t row, uint32_t head) {
    const std::span run(at.at(row, head), values.size);
    const float mean = std::accumulate(run.begin(), run.end(), 0.0F) / static_cast<float>(values.size);
    for (float& value : run) value -= mean;
  });
}

void CpuDevice::set_length(DeviceFloats values, const Length& length) {
  const HostRows at = host(values);
  const float* scales = weights_.floats(length.head_scales);
  for_heads(values, [&](uint32_t row, uint32_t head) {
    float* run = at.at(row, head);
    const float found = std::max(std::sqrt(sum_of_squares(run, values.size) + length.epsilon), length.least);
    multiply_by((scales != nullptr ? scales[head] : 1) * length.length / found, run, values.size);
  });
}

void CpuDevice::fill_angles(const Rope& rope, DeviceFloats angles) {
  CHECK(angles.size == 2 * rope.pairs());
  const RopeFrequencies frequencies(rope, weights_);
  const HostRows at = host(angles);
  pool_.for_each(rows_, [&](uint32_t row) {
    const int32_t position = places_[row].position;
    fill_rotation(frequencies.values(), position - position % static_cast<int32_t>(rope.run), rope.magnitude, at[row]);
  });
}

void CpuDevice::rotate(DeviceFloats values, const Rotation& rotation) {
  CHECK(rotation.angles.size <= values.size);
  const HostRows at = host(values), angles = host(rotation.angles);
  for_heads(values, [&](uint32_t row, uint32_t head) {
    plimsoll::rotate(at.at(row, head), angles[row], rotation.angles.size / 2, rotation.style);
  });
}

}  // namespace plimsoll

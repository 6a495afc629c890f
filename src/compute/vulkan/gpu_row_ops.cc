// The operations that take each row by itself.
#include "compute/vulkan/gpu_device.h"

namespace plimsoll {

using enum shader::Values::Operation;

// An operand with one value in each head, or a vector with one in all, serves every value.
bool GpuDevice::map(shader::Values::Operation operation, const DeviceFloats& out, const Operand& a, const Operand& b,
                    float x, float y) {
  const auto vector_in = [](const Operand& operand) {
    return std::holds_alternative<StoredMatrix>(operand) ? std::get<StoredMatrix>(operand) : StoredMatrix();
  };
  if (!runs(Shader::kValues, {vector_in(a), vector_in(b)})) return false;
  const auto rows_of = [&](const Operand& operand) -> shader::Rows {
    if (const auto* rows = std::get_if<DeviceFloats>(&operand)) return on_gpu(*rows);
    return {gpu_weights_.vector(vector_in(operand)), 0, out.size};
  };
  const auto* second = std::get_if<DeviceFloats>(&b);
  const uint32_t b_size = second != nullptr ? second->size : vector_in(b).rows * vector_in(b).columns;
  stream_.launch({Shader::kValues}, {divide_up(out.heads * out.size, shader::kWide), out.rows, 1},
                 shader::Values{rows_of(a), rows_of(b), written(out), operation, out.heads, out.size,
                                b_size == 1 ? 0U : 1U, x, y});
  return true;
}

void GpuDevice::clear(DeviceFloats values) {
  if (!map(kClear, values, values)) CpuDevice::clear(values);
}

void GpuDevice::copy(DeviceFloats values, DeviceFloats out) {
  if (!map(kCopy, out, values)) CpuDevice::copy(values, out);
}

void GpuDevice::scale(DeviceFloats values, float factor) {
  if (factor != 1 && !map(kScale, values, values, {}, factor)) CpuDevice::scale(values, factor);
}

void GpuDevice::scale(DeviceFloats values, const StoredMatrix& factors, DeviceFloats out) {
  if (!map(kMultiply, out, values, factors)) CpuDevice::scale(values, factors, out);
}

void GpuDevice::scale(DeviceFloats values, DeviceFloats factors) {
  if (!map(kMultiply, values, values, factors)) CpuDevice::scale(values, factors);
}

void GpuDevice::divide(DeviceFloats values, float divisor) {
  if (divisor != 1 && !map(kDivide, values, values, {}, divisor)) CpuDevice::divide(values, divisor);
}

void GpuDevice::add(DeviceFloats values, float factor, DeviceFloats total) {
  if (!map(kAddScaled, total, values, {}, factor)) CpuDevice::add(values, factor, total);
}

void GpuDevice::add(DeviceFloats values, const StoredMatrix& factors, DeviceFloats total) {
  if (factors.present() && !map(kAddProducts, total, values, factors)) CpuDevice::add(values, factors, total);
}

void GpuDevice::add_bias(DeviceFloats values, const StoredMatrix& bias) {
  if (bias.present() && !map(kAddScaled, values, bias, {}, 1)) CpuDevice::add_bias(values, bias);
}

void GpuDevice::clamp(DeviceFloats values, float least, float most) {
  if (!map(kClamp, values, values, {}, least, most)) CpuDevice::clamp(values, least, most);
}

void GpuDevice::sigmoid(DeviceFloats values) {
  if (!map(kSigmoid, values, values)) CpuDevice::sigmoid(values);
}

void GpuDevice::signed_root(DeviceFloats values, float least) {
  if (!map(kSignedRoot, values, values, {}, least)) CpuDevice::signed_root(values, least);
}

void GpuDevice::swiglu(DeviceFloats gate, DeviceFloats up) {
  if (!map(kSwiglu, gate, gate, up)) CpuDevice::swiglu(gate, up);
}

void GpuDevice::geglu(DeviceFloats gate, DeviceFloats up) {
  if (!map(kGeglu, gate, gate, up)) CpuDevice::geglu(gate, up);
}

void GpuDevice::soft_cap(DeviceFloats values, float cap) {
  if (!map(kSoftCap, values, values, {}, cap)) CpuDevice::soft_cap(values, cap);
}

void GpuDevice::gate_by_sigmoid(DeviceFloats values, DeviceFloats gates) {
  if (!map(gates.size == 1 ? kGateAll : kGate, values, values, gates)) CpuDevice::gate_by_sigmoid(values, gates);
}

void GpuDevice::gate_by_softplus(DeviceFloats values, DeviceFloats gates) {
  if (!map(kGateBySoftplus, values, values, gates)) CpuDevice::gate_by_softplus(values, gates);
}

void GpuDevice::scatter(DeviceFloats values, DeviceFloats weights, DeviceFloats streams) {
  if (!map(kAddProducts, streams, values.repeated(streams.heads), weights.as_heads(1)))
    CpuDevice::scatter(values, weights, streams);
}

bool GpuDevice::join(shader::Streams::Operation operation, const DeviceFloats& streams, const DeviceFloats& weights,
                     const DeviceFloats& out) {
  if (!runs(Shader::kStreams) || streams.heads > kMostStreams) return false;
  stream_.launch(
      {Shader::kStreams}, {divide_up(streams.size, shader::kWide), streams.rows, 1},
      shader::Streams{on_gpu(streams), on_gpu(weights), written(out), operation, streams.heads, streams.size});
  return true;
}

void GpuDevice::gather_gated(DeviceFloats streams, DeviceFloats gates, DeviceFloats out) {
  if (!join(shader::Streams::kGatherGated, streams, gates, out)) CpuDevice::gather_gated(streams, gates, out);
}

void GpuDevice::gather(DeviceFloats streams, DeviceFloats weights, DeviceFloats out) {
  if (!join(shader::Streams::kGather, streams, weights, out)) CpuDevice::gather(streams, weights, out);
}

void GpuDevice::mix(DeviceFloats streams, DeviceFloats weights) {
  if (!join(shader::Streams::kMix, streams, weights, streams)) CpuDevice::mix(streams, weights);
}

void GpuDevice::weigh_streams(DeviceFloats weights, const StreamWeighing& weighing, uint32_t streams) {
  if (!runs(Shader::kWeighStreams, {weighing.scales, weighing.bias}) || weights.size > shader::kWide)
    return CpuDevice::weigh_streams(weights, weighing, streams);
  stream_.launch(
      {Shader::kWeighStreams}, {1, weights.rows, 1},
      shader::WeighStreams{written(weights), gpu_weights_.vector(weighing.scales), gpu_weights_.vector(weighing.bias),
                           streams, weights.size, weighing.rounds, weighing.epsilon});
}

void GpuDevice::dot(DeviceFloats a, DeviceFloats b, DeviceFloats out) {
  if (!runs(Shader::kNorm)) return CpuDevice::dot(a, b, out);
  stream_.launch({Shader::kNorm}, {a.heads, a.rows, 1},
                 shader::Norm{on_gpu(a), on_gpu(b), {}, written(out), shader::Norm::kDot, a.size});
}

void GpuDevice::rms_norm(DeviceFloats values, const StoredMatrix& gains, float epsilon, DeviceFloats out) {
  if (!runs(Shader::kNorm, {gains})) return CpuDevice::rms_norm(values, gains, epsilon, out);
  const shader::Rows from = on_gpu(values);
  const shader::Rows by{gpu_weights_.vector(gains), 0, gains.columns == values.size ? 0 : values.size};
  stream_.launch({Shader::kNorm}, {values.heads, values.rows, 1},
                 shader::Norm{from, from, by, written(out), shader::Norm::kRmsNorm, values.size, epsilon});
}

void GpuDevice::set_length(DeviceFloats values, const Length& length) {
  if (!runs(Shader::kNorm, {length.head_scales})) return CpuDevice::set_length(values, length);
  const shader::Rows at = written(values), scales{gpu_weights_.vector(length.head_scales), 0, 1};
  stream_.launch({Shader::kNorm}, {values.heads, values.rows, 1},
                 shader::Norm{at, at, scales, at, shader::Norm::kSetLength, values.size, length.epsilon, length.length,
                              length.least});
}

void GpuDevice::rotate(DeviceFloats values, const Rotation& rotation) {
  if (!runs(Shader::kRotate)) return CpuDevice::rotate(values, rotation);
  const uint32_t pairs = rotation.angles.size / 2;
  stream_.launch({Shader::kRotate}, {divide_up(values.heads * pairs, shader::kWide), values.rows, 1},
                 shader::Rotate{written(values), on_gpu(rotation.angles), values.heads, pairs,
                                rotation.style == RopeStyle::kHalves});
}

}  // namespace plimsoll

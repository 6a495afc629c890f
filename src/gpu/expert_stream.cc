#include "gpu/expert_stream.h"

#include <array>
#include <cstring>

#include "gpu/expert_slots.h"

namespace plimsoll {
namespace {

// Each matrix is copied in parts, so that even one expert keeps the threads busy.
void pack(ThreadPool& pool, std::span<const Shipment> shipments, std::byte* out) {
  constexpr uint32_t kParts = 4;
  constexpr std::array kMatrices = {&MlpView::gate, &MlpView::up, &MlpView::down};
  pool.for_each(static_cast<uint32_t>(shipments.size() * kMatrices.size()) * kParts, [&](uint32_t task) {
    const size_t part = task % kParts, index = task / kParts / kMatrices.size();
    const auto matrix = kMatrices[task / kParts % kMatrices.size()];
    const Shipment& shipment = shipments[index];
    const WeightView& from = shipment.job.weights.*matrix;
    const WeightView to = packed_view(*shipment.stored, out + index * packed_bytes(*shipment.stored).count()).*matrix;
    const size_t bytes = row_bytes(from.type, from.columns) * from.rows;
    const size_t begin = bytes * part / kParts, end = bytes * (part + 1) / kParts;
    std::memcpy(out + (to.data - out) + begin, from.data + begin, end - begin);
  });
}

}  // namespace

Bytes ExpertStream::turn_bytes(const ExpertSet& set) {
  constexpr Bytes kEnoughToKeepBusy = MiB(24);
  Bytes largest;
  for (const auto& layer : set.layers) {
    if (!layer.empty()) largest = std::max(largest, packed_bytes(layer.front()));
  }
  return Mapping::cost(std::max(largest, std::min(largest * ExpertCache::kWaveExperts, kEnoughToKeepBusy)));
}

Status ExpertStream::run(const GpuStep& step, const GpuMlpBlock& mlp, std::span<const Shipment> shipments) {
  while (!shipments.empty()) {
    const size_t count = std::min(shipments.size(), turn_bytes_ / packed_bytes(*shipments.front().stored).count());
    TRY(take_turn(step, mlp, shipments.first(count)));
    shipments = shipments.subspan(count);
  }
  return {};
}

Status ExpertStream::take_turn(const GpuStep& step, const GpuMlpBlock& mlp, std::span<const Shipment> shipments) {
  turn_ = (turn_ + 1) % Accelerator::kMarks;
  TRY(step.gpu.wait_for_mark(turn_));
  size_t offset = turn_ * turn_bytes_;
  pack(step.host.pool, shipments, pinned_ + offset);

  std::array<MlpJob, ExpertCache::kWaveExperts> jobs;
  for (size_t i = 0; i < shipments.size(); ++i) {
    const Shipment& shipment = shipments[i];
    const size_t bytes = packed_bytes(*shipment.stored).count();
    std::byte* to = shipment.slot != nullptr ? shipment.slot : transit_ + offset;
    step.gpu.send(to, pinned_ + offset, bytes);
    jobs[i] = shipment.job;
    jobs[i].weights = packed_view(*shipment.stored, to);
    offset += bytes;
  }
  step.gpu.follow_sends();
  mlp.run(step, std::span(jobs).first(shipments.size()));
  step.gpu.set_mark(turn_);
  return {};
}

}  // namespace plimsoll

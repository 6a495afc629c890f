#include "gpu/gpu_weights.h"

#include <algorithm>

#include "gpu/placement.h"

namespace plimsoll {
namespace {

constexpr auto kEntryIdentity = [](const auto& entry) { return tensor_identity(entry.stored); };

Bytes decoded_bytes(const StoredMatrix& vector) { return Bytes(sizeof(float)) * vector.rows * vector.columns; }

}  // namespace

std::vector<GpuWeights::Entry> GpuWeights::distinct(const std::vector<StoredMatrix>& tensors) {
  std::vector<Entry> entries;
  entries.reserve(tensors.size());
  for (const StoredMatrix& stored : tensors) {
    if (stored.present()) entries.push_back({stored});
  }
  std::ranges::sort(entries, {}, kEntryIdentity);
  entries.erase(std::ranges::unique(entries, {}, kEntryIdentity).begin(), entries.end());
  return entries;
}

GpuWeights GpuWeights::carve(Arena& arena, const ResidentList& list) {
  GpuWeights weights;
  weights.matrices_ = distinct(list.matrices);
  weights.vectors_ = distinct(list.vectors);
  for (Entry& entry : weights.matrices_) entry.data = arena.take_bytes(entry.stored.size(), kGpuAlignment);
  for (Entry& entry : weights.vectors_) entry.data = arena.take_bytes(decoded_bytes(entry.stored));
  return weights;
}

Status GpuWeights::load(Accelerator& gpu, Loader& loader, const ResidentWeights& host) const {
  for (const Entry& entry : vectors_) {
    gpu.upload(entry.data, host.floats(entry.stored), decoded_bytes(entry.stored).count());
  }
  for (const Entry& entry : matrices_) TRY(loader.add(entry.stored, entry.data));
  return loader.flush();
}

const std::byte* GpuWeights::find(const std::vector<Entry>& entries, const StoredMatrix& stored) {
  const auto entry = std::ranges::lower_bound(entries, tensor_identity(stored), {}, kEntryIdentity);
  CHECK(entry != entries.end() && tensor_identity(entry->stored) == tensor_identity(stored));
  return entry->data;
}

WeightView GpuWeights::matrix(const StoredMatrix& stored) const {
  return {find(matrices_, stored), stored.type, stored.rows, stored.columns};
}

const float* GpuWeights::floats(const StoredMatrix& stored) const {
  return stored.present() ? reinterpret_cast<const float*>(find(vectors_, stored)) : nullptr;
}

}  // namespace plimsoll

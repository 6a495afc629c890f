#include "store/resident_weights.h"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "kernels/decode.h"

namespace plimsoll {
namespace {

auto identity_of(const StoredMatrix& stored) {
  return std::tuple(stored.file, stored.offset, stored.rows, stored.columns, stored.type);
}

constexpr auto kEntryIdentity = [](const auto& entry) { return identity_of(entry.stored); };

}  // namespace

std::vector<ResidentWeights::Entry> ResidentWeights::carve(Arena& arena, const ResidentList& list) {
  std::vector<Entry> entries;
  entries.reserve(list.vectors.size() + list.matrices.size());
  for (const StoredMatrix& stored : list.vectors) entries.push_back({stored, true});
  for (const StoredMatrix& stored : list.matrices) entries.push_back({stored, false});
  std::erase_if(entries, [](const Entry& entry) { return !entry.stored.present(); });
  std::ranges::stable_sort(entries, {}, kEntryIdentity);
  entries.erase(std::ranges::unique(entries, {}, kEntryIdentity).begin(), entries.end());

  for (Entry& entry : entries) entry.landing = arena.take_bytes(landing_bytes(entry.stored), kDiskAlignment);
  for (Entry& entry : entries) {
    if (entry.is_vector) entry.floats = arena.take<float>(entry.stored.rows, entry.stored.columns);
  }
  return entries;
}

Bytes ResidentWeights::bytes_for(const ResidentList& list) {
  Arena arena = Arena::counting();
  carve(arena, list);
  return Mapping::cost(arena.used());
}

Result<ResidentWeights> ResidentWeights::load(const ResidentList& list, Disk& disk, ReadProgress progress) {
  ResidentWeights weights;
  TRY_ASSIGN(weights.memory_, Mapping::create(bytes_for(list)));
  Arena arena(weights.memory_.bytes());
  weights.entries_ = carve(arena, list);

  std::vector<Read> reads;
  reads.reserve(kMostReadsPerMatrix * weights.entries_.size());
  for (const Entry& entry : weights.entries_) add_reads(entry.stored, entry.landing, 0, std::back_inserter(reads));
  TRY(read_all(disk, reads, progress));

  for (const Entry& entry : weights.entries_) {
    for (uint32_t row = 0; entry.is_vector && row < entry.stored.rows; ++row) {
      const std::span values(entry.floats + size_t{row} * entry.stored.columns, entry.stored.columns);
      decode_row(view_of(entry.stored, entry.landing), row, values.data());
      if (entry.stored.addend == 0) continue;
      for (float& value : values) value += entry.stored.addend;
    }
  }
  return weights;
}

const ResidentWeights::Entry* ResidentWeights::find(const StoredMatrix& stored) const {
  const auto entry = std::ranges::lower_bound(entries_, identity_of(stored), {}, kEntryIdentity);
  return entry != entries_.end() && identity_of(entry->stored) == identity_of(stored) ? &*entry : nullptr;
}

WeightView ResidentWeights::matrix(const StoredMatrix& stored) const {
  const Entry* entry = find(stored);
  CHECK(entry != nullptr);
  return view_of(stored, entry->landing);
}

const float* ResidentWeights::floats(const StoredMatrix& stored) const {
  if (!stored.present()) return nullptr;
  const Entry* entry = find(stored);
  CHECK(entry != nullptr && entry->is_vector);
  return entry->floats;
}

}  // namespace plimsoll

#include "store/resident_weights.h"

#include <algorithm>
#include <iterator>

#include "kernels/decode.h"
#include "store/fault_in.h"

namespace plimsoll {
namespace {

constexpr auto kEntryIdentity = [](const auto& entry) { return entry.stored.identity(); };

// Such a vector is used where it lands. gpt-oss-120b's biases alone are 160 MB.
bool lands_as_floats(const StoredMatrix& stored) {
  return stored.type == WeightType::F32 && stored.offset % sizeof(float) == 0 && !stored.transposed;
}

void decode_transposed(const WeightView& floats, float* out) {
  const WeightView values{floats.data, floats.type, floats.rows * floats.columns, 1};
  for (uint32_t i = 0; i < values.rows; ++i)
    decode_row(values, i, out + size_t{i % floats.columns} * floats.rows + i / floats.columns);
}

}  // namespace

std::vector<ResidentWeights::Entry> ResidentWeights::carve(Arena& arena, const ResidentList& list) {
  std::vector<Entry> entries;
  entries.reserve(list.vectors.size() + list.matrices.size());
  for (const StoredMatrix& stored : list.vectors) entries.push_back({stored, true});
  for (const StoredMatrix& stored : list.matrices) entries.push_back({stored, false});
  std::erase_if(entries, [](const Entry& entry) { return !entry.stored.present(); });
  std::ranges::stable_sort(entries, {}, kEntryIdentity);
  entries.erase(std::ranges::unique(entries, {}, kEntryIdentity).begin(), entries.end());

  for (Entry& entry : entries) entry.read_buffer = arena.take_bytes(read_buffer_bytes(entry.stored), kDiskAlignment);
  for (Entry& entry : entries) {
    if (entry.is_vector && !lands_as_floats(entry.stored))
      entry.floats = arena.take<float>(entry.stored.rows, entry.stored.columns);
  }
  return entries;
}

Bytes ResidentWeights::bytes_for(const ResidentList& list) {
  Arena arena = Arena::counting();
  carve(arena, list);
  return Mapping::cost(arena.used());
}

Result<ResidentWeights> ResidentWeights::load(const ResidentList& list, DiskDispatcher& disk, ReadProgress progress,
                                              ThreadPool* threads) {
  ResidentWeights weights;
  TRY_ASSIGN(weights.memory_, Mapping::create(bytes_for(list)));
  Arena arena(weights.memory_.bytes());
  weights.entries_ = carve(arena, list);

  std::vector<Read> reads;
  reads.reserve(kMostReadsPerMatrix * weights.entries_.size());
  for (const Entry& entry : weights.entries_) add_reads(entry.stored, entry.read_buffer, 0, std::back_inserter(reads));
  // A part at a time, so that progress shows and Ctrl-C is heard.
  for (std::span<const Read> left = reads; !left.empty();) {
    size_t count = 0;
    for (Bytes size; count < left.size() && size < MiB(256); ++count) size += Bytes(left[count].size);
    if (threads != nullptr) fault_in(*threads, left.first(count));
    TRY(disk.read(left.first(count), progress));
    left = left.subspan(count);
  }

  for (Entry& entry : weights.entries_) {
    const StoredMatrix& stored = entry.stored;
    if (!entry.is_vector) continue;
    if (lands_as_floats(stored)) {
      entry.floats = reinterpret_cast<float*>(entry.read_buffer + stored.offset % kDiskAlignment);
    } else if (stored.transposed) {
      decode_transposed(view_of(stored, entry.read_buffer), entry.floats);
    } else {
      for (uint32_t row = 0; row < stored.rows; ++row) {
        decode_row(view_of(stored, entry.read_buffer), row, entry.floats + size_t{row} * stored.columns);
      }
    }
    if (stored.addend == 0) continue;
    for (float& value : std::span(entry.floats, size_t{stored.rows} * stored.columns)) value += stored.addend;
  }
  return weights;
}

const ResidentWeights::Entry* ResidentWeights::find(const StoredMatrix& stored) const {
  const auto entry = std::ranges::lower_bound(entries_, stored.identity(), {}, kEntryIdentity);
  return entry != entries_.end() && entry->stored.identity() == stored.identity() ? &*entry : nullptr;
}

WeightView ResidentWeights::matrix(const StoredMatrix& stored) const {
  const Entry* entry = find(stored);
  CHECK(entry != nullptr);
  return view_of(stored, entry->read_buffer);
}

const float* ResidentWeights::floats(const StoredMatrix& stored) const {
  if (!stored.present()) return nullptr;
  const Entry* entry = find(stored);
  CHECK(entry != nullptr && entry->is_vector);
  return entry->floats;
}

}  // namespace plimsoll

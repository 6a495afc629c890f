#include "compute/cpu/ngram_reader.h"

#include <algorithm>
#include <utility>

#include "kernels/decode.h"
#include "store/direct_read.h"

namespace plimsoll {

NgramReader::Buffers NgramReader::Buffers::carve(Arena& arena, uint32_t rows, const NgramTable* table) {
  if (table == nullptr) return {};
  const Bytes each = read_buffer_bytes(table->parts.front().slice(0, 1));
  const auto count = static_cast<uint32_t>(std::min<size_t>(rows * table->heads.size(), kMostBuffers));
  return {arena.take_bytes(each * count, kDiskAlignment), each.count(), count};
}

NgramReader::NgramReader(DiskDispatcher& disk, const NgramTable& table, std::span<const RowPlace> places,
                         Buffers buffers, HostRows out)
    : disk_(disk),
      table_(table),
      places_(places),
      buffers_(buffers),
      out_(out),
      wanted_(places.size() * table.heads.size()) {
  disk_.add(*this);
  start_reads();
}

NgramReader::~NgramReader() {
  wanted_ = started_;
  while (in_flight_ > 0) disk_.wait();
  disk_.remove(*this);
}

Status NgramReader::finish() {
  while (status_.ok() && (in_flight_ > 0 || started_ < wanted_)) disk_.wait();
  return status_;
}

void NgramReader::start_reads() {
  std::array<Read, kMostBuffers> reads{};
  uint32_t count = 0;
  for (uint32_t slot = 0; slot < buffers_.count && status_.ok() && started_ < wanted_ && count < disk_.room(); ++slot) {
    if (slots_[slot].out != nullptr) continue;
    const size_t row = started_ / table_.heads.size(), head = started_ % table_.heads.size();
    const StoredMatrix stored = table_.row(*places_[row].context, places_[row].row, table_.heads[head]);
    slots_[slot] = {stored, out_[row] + head * stored.columns};
    reads[count++] = widened_read(stored.file, stored.offset, stored.size(), memory_of(slot), slot);
    ++started_;
  }
  in_flight_ += count;
  disk_.submit(*this, std::span(reads).first(count));
}

void NgramReader::finish_read(uint32_t tag, const Status& status) {
  --in_flight_;
  float* out = std::exchange(slots_[tag].out, nullptr);
  if (status_.ok()) status_ = status;
  if (status_.ok()) decode_row(view_of(slots_[tag].row, memory_of(tag)), 0, out);
}

}  // namespace plimsoll

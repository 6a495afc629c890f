#include <algorithm>
#include <array>

#include "base/profile.h"
#include "compute/cpu/cpu_device.h"
#include "kernels/decode.h"

namespace plimsoll {

Status CpuDevice::look_up(const StoredMatrix& table, DeviceFloats out) {
  const size_t row_bytes = read_buffer_bytes(table.slice(0, 1)).count();
  const auto token_of = [&](uint32_t row) {
    return static_cast<uint32_t>(places_[row].context->token(places_[row].row));
  };
  const HostRows results = host(out);
  if (weights_.holds(table)) {
    const WeightView resident = weights_.matrix(table);
    for_rows(out, [&](uint32_t row) { decode_row(resident, token_of(row), results[row]); });
  }
  for (uint32_t first = 0; first < rows_ && !weights_.holds(table); first += kTableRowsAtOnce) {
    const uint32_t count = std::min(kTableRowsAtOnce, rows_ - first);
    const auto stored = [&](uint32_t i) { return table.slice(token_of(first + i), 1); };
    const auto memory = [&](uint32_t i) { return scratch_.table_rows + i * row_bytes; };
    std::array<Read, kMostReadsPerMatrix * kTableRowsAtOnce> reads{};
    Read* end = reads.data();
    for (uint32_t i = 0; i < count; ++i) end = add_reads(stored(i), memory(i), 0, end);
    TRY(disk_.read({reads.data(), end}, [](Bytes) { return true; }));
    for (uint32_t i = 0; i < count; ++i) decode_row(view_of(stored(i), memory(i)), 0, results[first + i]);
  }
  scale(out, weights_.factor(table));
  return {};
}

void CpuDevice::look_up_positions(const StoredMatrix& table, DeviceFloats out) {
  const HostRows results = host(out);
  const float* rows = weights_.floats(table);
  for_rows(out, [&](uint32_t row) {
    const auto position = static_cast<size_t>(places_[row].position);
    CHECK(position < table.rows);
    std::copy_n(rows + position * table.columns, table.columns, results[row]);
  });
}

void CpuDevice::request_ngrams(const NgramTable& table, DeviceFloats out) {
  CHECK(scratch_.ngram_rows.count > 0 && out.size == table.heads.size() * table.row_size());
  ngrams_.emplace(disk_, table, std::span(places_, rows_), scratch_.ngram_rows, host(out));
}

Status CpuDevice::await_ngrams() {
  const Profile::Scope waiting(Activity::kDiskWait);
  if (!ngrams_) return {};
  Status status = ngrams_->finish();
  ngrams_.reset();
  return status;
}

}  // namespace plimsoll

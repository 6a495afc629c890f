#include "store/direct_read.h"

#include <algorithm>
#include <array>

#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr uint64_t kPieceBytes = MiB(2).count();
constexpr size_t kMostInFlight = 32;

}  // namespace

Bytes landing_bytes(const StoredMatrix& matrix) {
  return landing_bytes(matrix.values_size()) + landing_bytes(matrix.scales_size()) * (read_count(matrix) - 1);
}

WeightView view_of(const StoredMatrix& matrix, const std::byte* landing) {
  WeightView view{landing + matrix.offset % kDiskAlignment, matrix.type, matrix.rows, matrix.columns};
  if (!has_separate_scales(matrix.type)) return view;
  landing += landing_bytes(matrix.values_size()).count();
  view.scales = landing + matrix.scales_offset % kDiskAlignment;
  view.group_columns = matrix.group_columns;
  if (!is_affine(matrix.type)) return view;
  landing += landing_bytes(matrix.scales_size()).count();
  view.minimums = landing + matrix.minimums_offset % kDiskAlignment;
  return view;
}

Status read_all(Disk& disk, std::span<const Read> reads, ReadProgress progress) {
  Status status;
  std::array<Read, kMostInFlight> pieces{};
  std::array<Completion, kMostInFlight> completions;
  uint64_t started = 0;  // of reads.front()
  size_t in_flight = 0;
  while (in_flight > 0 || (status.ok() && !reads.empty())) {
    size_t count = 0;
    while (status.ok() && !reads.empty() && in_flight + count < kMostInFlight) {
      const Read& read = reads.front();
      const uint64_t size = std::min(kPieceBytes, read.size - started), needed = std::min(size, read.needed - started);
      pieces[count++] = {read.file, read.offset + started, size, needed, read.destination + started, needed};
      started += size;
      if (started == read.size) {
        reads = reads.subspan(1);
        started = 0;
      }
    }
    disk.submit(std::span(pieces).first(count));
    in_flight += count;
    for (const Completion& done : std::span(completions).first(disk.reap(completions, true))) {
      --in_flight;
      if (status.ok()) status = done.status;
      if (status.ok() && !progress(Bytes(done.tag))) status = cancelled();
    }
  }
  return status;
}

}  // namespace plimsoll

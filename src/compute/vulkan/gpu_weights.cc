#include "compute/vulkan/gpu_weights.h"

#include <algorithm>

#include "base/errors.h"

namespace plimsoll {
namespace {

using Band = GpuWeights::Band;

constexpr uint64_t kRowAlignment = 16;  // of the first row, for wide loads

struct Layout {
  std::vector<Band> bands;
  std::vector<GpuPieces> pieces;

  void add(Band band, Bytes size) {
    bands.push_back(band);
    pieces.push_back({size});
  }
};

std::vector<StoredMatrix> distinct(std::vector<StoredMatrix> all) {
  std::erase_if(all, [](const StoredMatrix& stored) { return !stored.present(); });
  std::ranges::sort(all, {}, &StoredMatrix::identity);
  all.erase(std::ranges::unique(all, {}, &StoredMatrix::identity).begin(), all.end());
  return all;
}

Layout lay_out_matrices(const ResidentList& list, Bytes largest) {
  Layout layout;
  for (const StoredMatrix& whole : distinct(list.matrices)) {
    const uint64_t fitting = (largest.count() - kDiskAlignment) / row_bytes(whole.type, whole.columns);
    const auto most = static_cast<uint32_t>(std::min<uint64_t>(fitting, kMostWorkgroups * shader::Product::kFewRows));
    for (uint32_t first = 0; first < whole.rows; first += most) {
      const Band band{whole, first, std::min(most, whole.rows - first)};
      layout.add(band, read_buffer_bytes(band.stored()));
    }
  }
  return layout;
}

Bytes float_bytes(const StoredMatrix& vector) { return Bytes(sizeof(float)) * vector.rows * vector.columns; }

// One that is too large stays out, and what needs it then runs on the CPU.
Layout lay_out_vectors(const ResidentList& list, Bytes largest) {
  Layout layout;
  for (const StoredMatrix& whole : distinct(list.vectors)) {
    if (float_bytes(whole) <= largest) layout.add({whole, 0, whole.rows}, float_bytes(whole));
  }
  return layout;
}

// Returns where the matrix starts.
Result<uint64_t> read_in_place(const StoredMatrix& matrix, GpuPlace place, DiskDispatcher& disk,
                               ReadProgress progress) {
  const Read read = widened_read(matrix.file, matrix.offset, matrix.size(), place.host, 0);
  TRY(disk.read({&read, 1}, progress));
  const uint64_t lead = matrix.offset % kDiskAlignment;
  if (lead % kRowAlignment == 0) return place.address + lead;
  std::memmove(place.host, place.host + lead, matrix.size().count());
  return place.address;
}

// A driver's own memory may refuse direct reads, so they land in `buffer`.
Result<uint64_t> read_and_upload(const StoredMatrix& matrix, GpuPlace place, const Mapping& buffer,
                                 CommandStream& stream, DiskDispatcher& disk, ReadProgress progress) {
  for (uint64_t done = 0; done < matrix.size().count();) {
    const uint64_t lead = (matrix.offset + done) % kDiskAlignment;
    const uint64_t size = std::min(matrix.size().count() - done, buffer.size().count() - lead);
    const Read read = widened_read(matrix.file, matrix.offset + done, Bytes(size), buffer.data(), 0);
    TRY(disk.read({&read, 1}, progress));
    stream.upload(buffer.bytes().subspan(lead, size), place.after(done));
    done += size;
  }
  return place.address;
}

}  // namespace

Bytes GpuWeights::bytes_for(const ResidentList& list, Bytes largest) {
  return GpuMemory::cost_of(lay_out_matrices(list, largest).pieces, largest) +
         GpuMemory::cost_of(lay_out_vectors(list, largest).pieces, largest);
}

Status GpuWeights::load(const ResidentList& list, const ResidentWeights& host, GpuMemory& memory, Bytes staging,
                        CommandStream& stream, DiskDispatcher& disk, ReadProgress progress) {
  const Layout matrices = lay_out_matrices(list, memory.largest()), vectors = lay_out_vectors(list, memory.largest());
  TRY_ASSIGN(const std::vector<GpuPlace> for_matrices, memory.allocate(matrices.pieces, GpuMemory::Use::kImported));
  TRY_ASSIGN(const std::vector<GpuPlace> for_vectors, memory.allocate(vectors.pieces));
  TRY_ASSIGN(const Mapping buffer, Mapping::create(staging));
  matrices_ = matrices.bands;
  vectors_ = vectors.bands;
  for (size_t i = 0; i < matrices_.size(); ++i) {
    const StoredMatrix band = matrices_[i].stored();
    TRY_ASSIGN(matrices_[i].address, for_matrices[i].host != nullptr
                                         ? read_in_place(band, for_matrices[i], disk, progress)
                                         : read_and_upload(band, for_matrices[i], buffer, stream, disk, progress));
  }
  for (size_t i = 0; i < vectors_.size(); ++i) {
    const StoredMatrix& whole = vectors_[i].whole;
    stream.upload({reinterpret_cast<const std::byte*>(host.floats(whole)), float_bytes(whole).count()}, for_vectors[i]);
    vectors_[i].address = for_vectors[i].address;
  }
  return stream.finish();
}

std::span<const Band> GpuWeights::find(std::span<const Band> bands, const StoredMatrix& whole) {
  const auto found =
      std::ranges::equal_range(bands, whole.identity(), {}, [](const Band& band) { return band.whole.identity(); });
  return {found.begin(), found.end()};
}

uint64_t GpuWeights::vector(const StoredMatrix& stored) const {
  const std::span<const Band> found = find(vectors_, stored);
  return found.empty() ? 0 : found.front().address;
}

}  // namespace plimsoll

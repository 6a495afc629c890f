#include "model/embedder.h"

#include <algorithm>
#include <array>

#include "kernels/decode.h"

namespace plimsoll {
namespace {

Bytes row_landing_bytes(const StoredMatrix& table) { return landing_bytes(table.slice(0, 1)); }

}  // namespace

Embedder Embedder::carve(Arena& arena, const ModelSpec& spec, uint32_t rows) {
  Embedder embedder;
  embedder.landings_ =
      arena.take_bytes(row_landing_bytes(spec.embedding) * std::min(rows, kRowsAtOnce), kDiskAlignment);
  return embedder;
}

Status Embedder::embed(const ModelSpec& spec, const ResidentWeights& weights, Disk& disk, Batch batch,
                       float* out) const {
  const bool resident = weights.holds(spec.embedding);
  for (const Segment& segment : batch) {
    for (size_t first = 0; first < segment.tokens.size(); first += kRowsAtOnce) {
      const auto tokens = segment.tokens.subspan(first, std::min<size_t>(kRowsAtOnce, segment.tokens.size() - first));
      if (!resident) TRY(read_rows(spec.embedding, disk, tokens, out));
      for (const Token token : tokens) {
        if (resident) decode_row(weights.matrix(spec.embedding), static_cast<uint32_t>(token), out);
        for (uint32_t i = 0; i < spec.width; ++i) *out++ *= spec.embedding_scale;
      }
    }
  }
  return {};
}

Status Embedder::read_rows(const StoredMatrix& table, Disk& disk, std::span<const Token> tokens, float* out) const {
  const auto row_of = [&](size_t i) { return table.slice(static_cast<uint64_t>(tokens[i]), 1); };
  const auto landing_of = [&](size_t i) { return landings_ + i * row_landing_bytes(table).count(); };
  std::array<Read, kMostReadsPerMatrix * kRowsAtOnce> reads{};
  Read* end = reads.data();
  for (size_t i = 0; i < tokens.size(); ++i) end = add_reads(row_of(i), landing_of(i), 0, end);
  TRY(read_all(disk, {reads.data(), end}, [](Bytes) { return true; }));
  for (size_t i = 0; i < tokens.size(); ++i) decode_row(view_of(row_of(i), landing_of(i)), 0, out + i * table.columns);
  return {};
}

}  // namespace plimsoll

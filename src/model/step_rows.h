// The scratch that a forward pass lays out, and so the size of it.
#pragma once

#include <array>

#include "model/spec.h"

namespace plimsoll {

// The most rows whose logits are computed at once.
inline constexpr uint32_t kMostLogitRows = 16;

// What each row takes with it from one sublayer to the next.
struct LastingRows {
  static constexpr size_t kMostRopes = 6, kMostCarried = 4;

  LastingRows(ScratchArena& arena, const ModelSpec& spec);
  LastingRows part(uint32_t first, uint32_t count) const;

  const NgramTable* table;  // a model has at most one
  DeviceFloats streams, ngrams;
  std::array<Rotation, kMostRopes> rotations;
  std::array<CarriedRows, kMostCarried> carried;
};

// What a sublayer needs while it runs, besides its block's own.
struct PassingRows {
  PassingRows(ScratchArena& arena, const ModelSpec& spec);

  DeviceFloats stream_weights, input, output;
};

// Whether a span goes through a sublayer at once, so that it reads each expert once.
inline bool takes_whole_span(const Sublayer& sublayer) { return sublayer.block.needs().experts != nullptr; }

// How many PassingRows a span has.
uint32_t passing_rows(const ModelSpec& spec, uint32_t chunk, uint32_t span_rows);

// What the device must hold for steps of up to `rows` rows, and for a span that is taken that many at a time.
ScratchShape scratch_shape(const ModelSpec& spec, uint32_t rows, uint32_t span_rows = 0);
JournalShape journal_shape(const ModelSpec& spec, uint32_t rows, uint32_t tentative_segments);

}  // namespace plimsoll

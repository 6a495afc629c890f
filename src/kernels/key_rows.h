// Context that is stored row by row, so that chosen rows can be gathered: latent rows, an indexer's keys, and the keys
// and values of sparse attention.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/rounding.h"
#include "kernels/attention.h"
#include "kernels/rope_style.h"

namespace plimsoll {

// Where one layer's rows lie in every page. A row is its rotated values, then its plain ones. Under Q8_0 the rotated
// values stay in F16, and the plain ones are int8 codes followed by an F16 scale for each kScaleValues of them.
struct KeyRows {
  static constexpr uint32_t kWidthStep = 16;  // both parts are multiples of this
  static constexpr uint32_t kScaleValues = 32;
  static constexpr uint32_t kMostWidth = 640;

  size_t offset = 0;
  uint32_t rotated = 0;
  uint32_t plain = 0;
  KvType type = KvType::kF16;
  // A row may stand for a run of tokens, a power of two. It then lies with the last of them.
  uint32_t run = 1;
  uint32_t window = 0;  // if above 0, a token sees this many
  bool in_window_pages = false;

  uint32_t width() const { return rotated + plain; }
  size_t row_bytes() const {
    if (type == KvType::kQ8_0) return size_t{2} * rotated + plain + size_t{2} * (plain / kScaleValues);
    return size_t{width()} * (type == KvType::kF16 ? 2 : 4);
  }
  uint32_t tokens_per_slot() const { return std::min(run, kPageRows); }
  size_t bytes_per_token() const { return divide_up(row_bytes(), size_t{tokens_per_slot()}); }
  size_t bytes() const { return kPageRows * bytes_per_token(); }
  // `row` is that of any token in the run.
  std::byte* row_in(std::byte* page, uint32_t row) const {
    return page + offset + (run == 1 ? row * row_bytes() : (row & ~(run - 1)) * bytes_per_token());
  }
};

// `row` counts within the page.
void store_key_row(const KeyRows& keys, std::byte* page, uint32_t row, const float* rotated, const float* plain);
// Writes keys.width() floats.
void load_key_row(const KeyRows& keys, std::byte* page, uint32_t row, float* out);
// Moves a stored row to another position. `rotation` is fill_rotation() of the difference, with a magnitude of 1.
void rotate_key_row(const KeyRows& keys, std::byte* page, uint32_t row, const float* rotation, RopeStyle style);

}  // namespace plimsoll

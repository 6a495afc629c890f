// Moving stored rows: to other positions, and to other places in their pages.
#pragma once

#include <vector>

#include "model/planes.h"
#include "store/pages.h"

namespace plimsoll {

inline bool can_shift(const ModelSpec& spec) { return !spec.rope.frequencies.empty() && !has_state(spec); }

class RowShifter {
 public:
  // `frequencies` are rope_frequencies().
  RowShifter(const ModelSpec& spec, const PageLayout& layout, std::vector<float> frequencies);

  // Gives the page's first rows these positions, and turns every rotary key of theirs by the difference.
  void shift(std::byte* page, std::span<const int32_t> positions);

 private:
  void turn_layer(uint32_t layer, std::byte* page, uint32_t row) const;
  const float* rotation(uint32_t row) const { return &rotations_[size_t{row} * 2 * frequencies_.size()]; }

  const ModelSpec& spec_;
  const PageLayout& layout_;
  std::vector<float> frequencies_;
  std::vector<float> rotations_;  // one for each row of a page
};

// Copies rows to an earlier place, with their tokens and positions. The pages that it writes to are not shared.
void move_rows(std::span<const RowPlane> planes, const PageTable& context, uint32_t from, uint32_t to, uint32_t count);

}  // namespace plimsoll

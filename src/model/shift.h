// Moving stored rows: to other positions, and to other places in their pages.
#pragma once

#include <vector>

#include "compute/rope_frequencies.h"
#include "model/planes.h"
#include "store/pages.h"

namespace plimsoll {

class RowShifter {
 public:
  // The spec has no state.
  RowShifter(const ModelSpec& spec, const PageLayout& layout, const ResidentWeights& weights);

  // Gives the page's first rows these positions, and turns every rotary key of theirs by the difference.
  void shift(std::byte* page, std::span<const int32_t> positions);

 private:
  void turn_sublayer(uint32_t sublayer, std::byte* page, uint32_t row);
  float* rotation(uint32_t rope, uint32_t row) {
    return rotations_[rope].data() + size_t{row} * 2 * spec_.ropes[rope].pairs();
  }

  const ModelSpec& spec_;
  const PageLayout& layout_;
  std::vector<RopeFrequencies> frequencies_;
  std::vector<std::vector<float>> rotations_;  // for each RoPE, one for each row of a page
};

// Copies rows to an earlier place, with their tokens and positions. The pages that it writes to are not shared.
void move_rows(std::span<const RowPlane> planes, const PageTable& context, uint32_t from, uint32_t to, uint32_t count);

}  // namespace plimsoll

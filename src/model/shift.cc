#include "model/shift.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/vector_ops.h"

namespace plimsoll {

RowShifter::RowShifter(const ModelSpec& spec, const PageLayout& layout, const ResidentWeights& weights)
    : spec_(spec), layout_(layout) {
  for (const Rope& rope : spec.ropes) {
    frequencies_.emplace_back(rope, weights);
    rotations_.emplace_back(size_t{2} * rope.pairs() * kPageRows);
  }
}

void RowShifter::shift(std::byte* page, std::span<const int32_t> positions) {
  int32_t* stored = page_positions(page);
  for (uint32_t rope = 0; rope < frequencies_.size(); ++rope) {
    for (uint32_t row = 0; row < positions.size(); ++row) {
      // The keys carry the model's magnitude already.
      fill_rotation(frequencies_[rope].values(), positions[row] - stored[row], 1, rotation(rope, row));
    }
  }
  for (uint32_t sublayer = 0; sublayer < spec_.sublayer_count(); ++sublayer) {
    for (uint32_t row = 0; row < positions.size(); ++row) {
      if (positions[row] != stored[row]) turn_sublayer(sublayer, page, row);
    }
  }
  std::ranges::copy(positions, stored);
}

void RowShifter::turn_sublayer(uint32_t sublayer, std::byte* page, uint32_t row) {
  const Needs& needs = spec_.sublayer(sublayer).block.needs();
  const SublayerContext& context = layout_.of(sublayer);
  for (size_t i = 0; i < needs.key_rows.size(); ++i) {
    const uint32_t rope = needs.key_rows[i].rope;
    rotate_key_row(context.key_rows[i], page, row, rotation(rope, row), spec_.ropes[rope].style);
  }
  if (!needs.kv) return;
  const Rope& rope = spec_.ropes[needs.kv->rope];
  std::array<float, kLargestKvHead> key;
  for (uint32_t head = 0; head < context.kv.count; ++head) {
    load_key(context.kv[head], page, row, key.data());
    rotate(key.data(), rotation(needs.kv->rope, row), rope.pairs(), rope.style);
    store_key(context.kv[head], page, row, key.data());
  }
}

void move_rows(std::span<const RowPlane> planes, const PageTable& context, uint32_t from, uint32_t to, uint32_t count) {
  while (count > 0) {
    std::byte *source = context.pages()[from / kPageRows], *target = context.pages()[to / kPageRows];
    const uint32_t source_row = from % kPageRows, target_row = to % kPageRows;
    const uint32_t rows = std::min(count, kPageRows - std::max(source_row, target_row));
    const auto move = [&](const Plane& plane) {
      for (uint32_t line = 0; line < plane.lines; ++line) {
        std::memmove(target + plane.at(line, target_row), source + plane.at(line, source_row),
                     size_t{rows} * plane.width);
      }
    };
    move(kPositionPlane);
    move(kTokenPlane);
    std::ranges::for_each(planes, move);
    from += rows;
    to += rows;
    count -= rows;
  }
}

}  // namespace plimsoll

#include "model/shift.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/vector_ops.h"

namespace plimsoll {

RowShifter::RowShifter(const ModelSpec& spec, const PageLayout& layout, std::vector<float> frequencies)
    : spec_(spec),
      layout_(layout),
      frequencies_(std::move(frequencies)),
      rotations_(frequencies_.size() * 2 * kPageRows) {}

void RowShifter::shift(std::byte* page, std::span<const int32_t> positions) {
  int32_t* stored = page_positions(page);
  for (uint32_t row = 0; row < positions.size(); ++row) {
    // The keys carry the model's magnitude already.
    fill_rotation(frequencies_, positions[row] - stored[row], 1, &rotations_[size_t{row} * 2 * frequencies_.size()]);
  }
  for (uint32_t layer = 0; layer < spec_.layer_count(); ++layer) {
    for (uint32_t row = 0; row < positions.size(); ++row) {
      if (positions[row] != stored[row]) turn_layer(layer, page, row);
    }
  }
  std::ranges::copy(positions, stored);
}

void RowShifter::turn_layer(uint32_t layer, std::byte* page, uint32_t row) const {
  const auto& attention = spec_.layer(layer).attention;
  if (const auto* mla = std::get_if<MlaSpec>(&attention)) {
    rotate_key_row(layout_.latent(layer), page, row, rotation(row), spec_.rope.style);
    if (mla->indexer) rotate_key_row(layout_.indexer_keys(layer), page, row, rotation(row), mla->indexer->rope_style);
    return;
  }
  std::array<float, kLargestKvHead> key;
  for (uint32_t kv_head = 0; kv_head < std::get<GqaSpec>(attention).kv_heads; ++kv_head) {
    const KvHead head = layout_.head(layer, kv_head);
    load_key(head, page, row, key.data());
    rotate(key.data(), rotation(row), static_cast<uint32_t>(frequencies_.size()), spec_.rope.style);
    store_key(head, page, row, key.data());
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

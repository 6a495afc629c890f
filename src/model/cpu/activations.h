#pragma once

#include <initializer_list>
#include <span>

#include "base/arena.h"
#include "base/rounding.h"
#include "kernels/matmul.h"

namespace plimsoll {

// Rows of floats. Layers of different widths share one buffer, so only the stride is fixed.
struct Rows {
  float* data = nullptr;
  size_t stride = 0;

  static Rows carve(Arena& arena, uint64_t rows, uint32_t columns) {
    // Strides of a power of two would put every row in the same cache sets.
    const size_t stride = round_up(size_t{columns}, 32) + 16;
    return {arena.take<float>(rows, stride), stride};
  }
  float* operator[](size_t row) const { return data + row * stride; }
  Rows from(size_t row) const { return {(*this)[row], stride}; }
  Rows from_column(size_t column) const { return {data + column, stride}; }
};

// Which quantised forms of an input some set of weights needs.
struct InputFormats {
  bool per32 = false;
  bool per256 = false;

  InputFormats(std::initializer_list<WeightType> types = {}) {
    for (const WeightType type : types) add(type);
  }
  void add(WeightType type) {
    per32 |= input_format(type) == InputFormat::kScalePer32;
    per256 |= input_format(type) == InputFormat::kScalePer256;
  }
};

// Rows that are multiplied by weights: floats, with their quantised forms beside them.
class Activations {
 public:
  static Activations carve(Arena& arena, uint64_t rows, uint32_t columns) {
    Activations result;
    result.floats_ = Rows::carve(arena, rows, columns);
    result.blocks_per_row_ = divide_up(columns, InputBlock::kValues);
    result.per32_ = arena.take<InputBlock>(rows, result.blocks_per_row_);
    result.per256_ = arena.take<InputBlock>(rows, result.blocks_per_row_);
    return result;
  }

  const Rows& floats() const { return floats_; }
  float* operator[](size_t row) const { return floats_[row]; }

  // Call once a row's floats are final.
  void quantize(size_t row, uint32_t columns, InputFormats formats) const {
    if (formats.per32) quantize_input(floats_[row], columns, InputFormat::kScalePer32, per32_ + row * blocks_per_row_);
    if (formats.per256)
      quantize_input(floats_[row], columns, InputFormat::kScalePer256, per256_ + row * blocks_per_row_);
  }

  // The first `count` rows, in the form that weights of `type` take.
  InputRows input(WeightType type, uint32_t count) const {
    const InputFormat format = input_format(type);
    if (format == InputFormat::kFloat) {
      return {reinterpret_cast<const std::byte*>(floats_.data), floats_.stride * sizeof(float), count};
    }
    const InputBlock* blocks = format == InputFormat::kScalePer32 ? per32_ : per256_;
    return {reinterpret_cast<const std::byte*>(blocks), blocks_per_row_ * sizeof(InputBlock), count};
  }

  InputRows input(WeightType type, std::span<const uint32_t> picks) const {
    InputRows rows = input(type, static_cast<uint32_t>(picks.size()));
    rows.picks = picks.data();
    return rows;
  }

 private:
  Rows floats_;
  size_t blocks_per_row_ = 0;
  InputBlock* per32_ = nullptr;
  InputBlock* per256_ = nullptr;
};

}  // namespace plimsoll

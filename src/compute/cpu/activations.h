// Scratch as the CPU sees it.
#pragma once

#include <initializer_list>
#include <span>

#include "base/arena.h"
#include "base/rounding.h"
#include "kernels/matmul.h"

namespace plimsoll {

struct HostRows {
  float* data = nullptr;
  size_t stride = 0, head_stride = 0;

  // Strides of a power of two would put every row in the same cache sets.
  static size_t stride_for(uint32_t columns) { return round_up(size_t{columns}, 32) + 16; }
  static HostRows carve(Arena& arena, uint64_t rows, uint32_t columns) {
    return {arena.take<float>(rows, stride_for(columns)), stride_for(columns)};
  }
  float* operator[](size_t row) const { return data + row * stride; }
  float* at(size_t row, size_t head) const { return (*this)[row] + head * head_stride; }
  HostRows from(size_t row, size_t head = 0) const { return {at(row, head), stride, head_stride}; }
  InputRows as_input(uint32_t count) const {
    return {reinterpret_cast<const std::byte*>(data), stride * sizeof(float), count};
  }
};

// Which rounded forms of an input some set of weights needs.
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

// Room for the rounded forms of some rows.
struct RoundingRoom {
  InputBlock *per32 = nullptr, *per256 = nullptr;

  static RoundingRoom carve(Arena& arena, uint64_t rows, uint32_t columns) {
    const size_t blocks = divide_up(columns, InputBlock::kValues);
    return {arena.take<InputBlock>(rows, blocks), arena.take<InputBlock>(rows, blocks)};
  }
};

// Rows that are multiplied by weights: floats, with their rounded forms beside them.
class Activations {
 public:
  Activations(HostRows floats, uint32_t columns, RoundingRoom room)
      : floats_(floats), columns_(columns), blocks_per_row_(divide_up(columns, InputBlock::kValues)), room_(room) {}

  // Call once a row's floats are final.
  void round(size_t row, InputFormats formats) const {
    const size_t first = row * blocks_per_row_;
    if (formats.per32) quantize_input(floats_[row], columns_, InputFormat::kScalePer32, room_.per32 + first);
    if (formats.per256) quantize_input(floats_[row], columns_, InputFormat::kScalePer256, room_.per256 + first);
  }

  // The first `count` rows, in the form that weights of `type` take.
  InputRows input(WeightType type, uint32_t count) const {
    const InputFormat format = input_format(type);
    if (format == InputFormat::kFloat) return floats_.as_input(count);
    const InputBlock* blocks = format == InputFormat::kScalePer32 ? room_.per32 : room_.per256;
    return {reinterpret_cast<const std::byte*>(blocks), blocks_per_row_ * sizeof(InputBlock), count};
  }

  InputRows input(WeightType type, std::span<const uint32_t> picks) const {
    InputRows rows = input(type, static_cast<uint32_t>(picks.size()));
    rows.picks = picks.data();
    return rows;
  }

 private:
  HostRows floats_;
  uint32_t columns_;
  size_t blocks_per_row_;
  RoundingRoom room_;
};

}  // namespace plimsoll

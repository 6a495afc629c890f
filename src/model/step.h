#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "compute/device.h"

namespace plimsoll {

// Where one sublayer's Needs for context and state were given room.
struct SublayerContext {
  KvHeads kv;
  std::vector<KeyRows> key_rows;
  StateFloats state;
  // Its stretch of each window page, whatever that holds.
  struct {
    size_t offset = 0, bytes = 0;
    uint32_t tokens = 0;
  } window;
};

struct CarriedRows {
  std::string_view name;
  DeviceFloats rows;
};

// What a sublayer works with during one forward step.
struct Step {
  Device& device;
  Batch batch;
  float epsilon;                        // of the model's RMS norms
  std::span<const Rotation> rotations;  // one for each of the model's RoPEs
  std::span<const CarriedRows> all_carried;
  DeviceFloats input, output;   // of the block
  DeviceFloats streams;         // the residual streams, side by side; most models have one
  DeviceFloats stream_weights;  // with several: what a residual's read() leaves for its write()
  DeviceFloats ngrams;          // each token's rows of the model's table, side by side

  uint32_t sublayer = 0;
  const SublayerContext* context = nullptr;

  template <class T>
    requires(sizeof(T) == sizeof(float))
  DeviceRows<T> carried(std::string_view name) const {
    const auto found = std::ranges::find(all_carried, name, &CarriedRows::name);
    CHECK(found != all_carried.end());  // the block's needs name it
    const DeviceFloats& at = found->rows;
    return {at.buffer, at.offset_bytes, at.rows, at.heads, at.size, at.row_stride, at.head_stride};
  }
};

}  // namespace plimsoll

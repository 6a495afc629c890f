// Places in a device's scratch memory. None is a pointer: only the device can read or write one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/arena.h"
#include "base/rounding.h"

namespace plimsoll {

enum class BufferId : uint8_t {
  kStep,   // lasts for a whole forward step
  kSpan,   // what a span keeps from one sublayer to the next, while other steps come between
  kBlock,  // each block in turn has all of it
};

// A row for each token. A row is `heads` runs of `size` values, and most operations treat each run alike.
template <class T>
struct DeviceRows {
  BufferId buffer = BufferId::kBlock;
  uint64_t offset_bytes = 0;
  uint32_t rows = 0, heads = 1, size = 0;
  size_t row_stride = 0, head_stride = 0;  // in values

  DeviceRows take_rows(uint32_t first, uint32_t count) const {
    CHECK(first + count <= rows);
    return {buffer, after(first * row_stride), count, heads, size, row_stride, head_stride};
  }
  DeviceRows take_heads(uint32_t first, uint32_t count, uint32_t every = 1) const {
    CHECK(count > 0 && first + (count - 1) * every < heads);
    return {buffer, after(first * head_stride), rows, count, size, row_stride, every * head_stride};
  }
  // Of each head.
  DeviceRows take_values(uint32_t first, uint32_t count) const {
    CHECK(first + count <= size);
    return {buffer, after(first), rows, heads, count, row_stride, head_stride};
  }
  DeviceRows as_heads(uint32_t head_size) const {
    CHECK(heads == 1 && size % head_size == 0);
    return {buffer, offset_bytes, rows, size / head_size, head_size, row_stride, head_size};
  }
  // For reading: the one head, as each of `count`.
  DeviceRows repeated(uint32_t count) const {
    CHECK(heads == 1);
    return {buffer, offset_bytes, rows, count, size, row_stride, 0};
  }
  // Where the last value ends; 0 if there is none.
  uint64_t end_bytes() const {
    return rows == 0 || size == 0 ? 0 : after((rows - 1) * row_stride + (heads - 1) * head_stride + size);
  }

 private:
  uint64_t after(size_t values) const { return offset_bytes + values * sizeof(T); }
};

using DeviceFloats = DeviceRows<float>;
using DeviceIndices = DeviceRows<uint32_t>;

// Lays out one buffer. The same carving gives the plan its size, and a step its places.
class ScratchArena {
 public:
  ScratchArena(BufferId buffer, uint32_t rows) : buffer_(buffer), rows_(rows) {}

  // `size` values for each of the step's rows, with any contents.
  template <class T = float>
  DeviceRows<T> take(uint32_t size) {
    // Strides of a power of two would put every row in the same cache sets.
    const size_t stride = size == 0 ? 0 : round_up(size_t{size}, 32) + 16;
    const Bytes bytes = Bytes(sizeof(T)) * stride * rows_;
    arena_.take_bytes(bytes);
    return {buffer_, (arena_.used() - bytes).count(), rows_, 1, size, stride, size};
  }

  Bytes used() const { return arena_.used(); }
  Bytes largest() const { return arena_.largest(); }

 private:
  BufferId buffer_;
  uint32_t rows_;
  Arena arena_ = Arena::counting();
};

}  // namespace plimsoll

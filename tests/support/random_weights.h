#pragma once

#include <cmath>
#include <random>
#include <vector>

#include "kernels/decode.h"

namespace plimsoll {

inline std::vector<float> random_floats(std::mt19937& random, size_t count) {
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

// Random bytes, with each block drawn again until its values are finite and of moderate size. The matrix starts at an
// odd address, since weights need no alignment.
class RandomWeights {
 public:
  RandomWeights(std::mt19937& random, WeightType type, uint32_t rows, uint32_t columns)
      : bytes_(1 + rows * row_bytes(type, columns)), view_{bytes_.data() + 1, type, rows, columns} {
    const WeightTypeInfo& block = info(type);
    std::vector<float> values(block.block_values);
    for (size_t at = 1; at < bytes_.size(); at += block.block_bytes) {
      float largest = 0;
      while (!(largest > 1e-2F && largest < 1e2F)) {
        for (size_t i = 0; i < block.block_bytes; ++i) bytes_[at + i] = static_cast<std::byte>(random());
        decode_row({&bytes_[at], type, 1, block.block_values}, 0, values.data());
        largest = 0;
        for (const float value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : INFINITY;
      }
    }
  }

  const WeightView& view() const { return view_; }

 private:
  std::vector<std::byte> bytes_;
  WeightView view_;
};

}  // namespace plimsoll

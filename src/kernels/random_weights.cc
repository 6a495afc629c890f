#include "kernels/random_weights.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/decode.h"

namespace plimsoll {

void draw_weights(std::mt19937& random, WeightType type, std::span<std::byte> blocks) {
  const WeightTypeInfo& block = info(type);
  std::vector<float> values(block.block_values);
  for (size_t at = 0; at < blocks.size(); at += block.block_bytes) {
    float largest = 0;
    while (!(largest > 1e-2F && largest < 1e2F)) {
      for (std::byte& byte : blocks.subspan(at, block.block_bytes)) byte = static_cast<std::byte>(random());
      decode_row({&blocks[at], type, 1, block.block_values}, 0, values.data());
      largest = 0;
      for (const float value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : INFINITY;
    }
  }
}

}  // namespace plimsoll

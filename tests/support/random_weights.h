#pragma once

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "base/rounding.h"
#include "kernels/decode.h"
#include "kernels/random_weights.h"

namespace plimsoll {

inline std::vector<float> random_floats(std::mt19937& random, size_t count) {
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

// The matrix starts at an odd address, since weights need no alignment.
class RandomWeights {
 public:
  RandomWeights(std::mt19937& random, WeightType type, uint32_t rows, uint32_t columns, uint32_t group_columns = 64)
      : bytes_(1 + rows * row_bytes(type, columns)), view_{bytes_.data() + 1, type, rows, columns} {
    if (type == WeightType::MXFP4_SPLIT) {
      draw_with_scales(random, 32);
      for (std::byte& exponent : scales_) exponent = static_cast<std::byte>(122 + random() % 8);
      return;
    }
    if (is_affine(type)) {
      for (std::byte& byte : bytes_) byte = static_cast<std::byte>(random());
      view_.group_columns = group_columns;
      scales_ = RandomWeights(random, scale_type(type), rows, columns / group_columns).bytes_;
      minimums_ = RandomWeights(random, scale_type(type), rows, columns / group_columns).bytes_;
      view_.scales = &scales_[1];
      view_.minimums = &minimums_[1];
      return;
    }
    if (has_separate_scales(type)) {
      draw_with_scales(random, type == WeightType::INT4_GROUPED ? group_columns : columns);
      return;
    }
    draw_weights(random, type, std::span(bytes_).subspan(1));
  }

  const WeightView& view() const { return view_; }

 private:
  void draw_with_scales(std::mt19937& random, uint32_t group_columns) {
    for (std::byte& byte : bytes_) byte = static_cast<std::byte>(random());
    const size_t size = view_.rows * row_scale_bytes(view_.type, view_.columns, group_columns);
    scales_.resize(1 + size);
    std::memcpy(&scales_[1], random_floats(random, divide_up(size, sizeof(float))).data(), size);
    view_.scales = &scales_[1];
    view_.group_columns = group_columns;
  }

  std::vector<std::byte> bytes_, scales_, minimums_;
  WeightView view_;
};

}  // namespace plimsoll

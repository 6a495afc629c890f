#pragma once

#include "model/cpu/step.h"

namespace plimsoll {

// What compressed convolutional attention does between the projections and the rotation.
class CcaBlock {
 public:
  static CcaBlock carve(Arena& arena, const ModelSpec& spec, uint32_t rows);

  // In place.
  void run(const Step& step, uint32_t layer, const GqaSpec& gqa, Rows queries, Rows keys, Rows values) const;

 private:
  void convolve_channels(const Step& step, uint32_t layer, const GqaSpec& gqa, const Run& run, uint32_t head,
                         Rows source) const;
  void convolve_heads(const Step& step, const GqaSpec& gqa) const;
  void finish_row(const Step& step, const GqaSpec& gqa, uint32_t row, float* queries, float* keys) const;

  Rows convolved_;  // the queries, then the keys
  Rows reached_;    // for each channel, its values in the rows that the second convolution reaches
};

}  // namespace plimsoll

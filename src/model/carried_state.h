// Where the parts of a layer's carried floats start, and where they all end. A convolution's history is the earlier
// rows that its taps still reach, oldest first.
#pragma once

#include "model/spec.h"

namespace plimsoll {

// First a matrix for each value head.
struct DeltaNetState {
  explicit DeltaNetState(const DeltaNetSpec& net)
      : matrix_size(size_t{net.head_size} * net.head_size),
        history(matrix_size * net.value_heads),
        end(history + size_t{net.taps.rows} * (net.taps.columns - 1)) {}

  size_t matrix_size, history, end;
};

// First the history of the convolution by channel.
struct CcaState {
  explicit CcaState(const GqaSpec& gqa)
      : head_history(size_t{gqa.cca->channel_taps.rows} * (gqa.cca->channel_taps.columns - 1)),
        delayed_value(head_history +
                      size_t{gqa.cca->head_taps.rows} * (gqa.cca->head_taps.columns / gqa.head_size - 1)),
        end(delayed_value + gqa.cca->delayed_value.rows) {}

  size_t head_history, delayed_value, end;
};

}  // namespace plimsoll

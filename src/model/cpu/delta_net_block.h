#pragma once

#include "model/cpu/step.h"

namespace plimsoll {

// The gated delta net.
class DeltaNetBlock {
 public:
  static DeltaNetBlock carve(Arena& arena, const ModelSpec& spec, uint32_t rows);

  void run(const Step& step, uint32_t layer, const DeltaNetSpec& net) const;

 private:
  void prepare_head(const Step& step, uint32_t layer, const DeltaNetSpec& net, const Run& run, uint32_t head) const;
  void prepare_gates(const Step& step, const DeltaNetSpec& net, const Run& run, uint32_t head) const;
  void advance_head(const Step& step, uint32_t layer, const DeltaNetSpec& net, const Run& run, uint32_t head) const;

  Rows inputs_;  // queries, keys and values
  Rows decays_, strengths_;
  Rows results_;
  Activations gated_;
};

}  // namespace plimsoll

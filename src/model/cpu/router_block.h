#pragma once

#include "model/cpu/step.h"

namespace plimsoll {

// From a layer's normed input to its router's logits.
class RouterBlock {
 public:
  static RouterBlock carve(Arena& arena, const ModelSpec& spec, uint32_t rows);

  // A router with a network takes the layers in order, since each leaves its input for the next.
  void run(const Step& step, const MoeSpec& moe) const;
  const float* logits(uint32_t row) const { return logits_[row]; }

 private:
  void run_net(const Step& step, const MoeSpec& moe) const;

  Rows logits_;
  Rows carried_;
  Activations first_, second_;
};

}  // namespace plimsoll

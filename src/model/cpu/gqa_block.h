#pragma once

#include "model/cpu/step.h"

namespace plimsoll {

// Grouped-query attention.
class GqaBlock {
 public:
  static GqaBlock carve(Arena& arena, const ModelSpec& spec, uint32_t rows);

  // The first half of run(): puts the step's rows into the layer's cache.
  void store(const Step& step, uint32_t layer, const GqaSpec& gqa) const;
  void run(const Step& step, uint32_t layer, const GqaSpec& gqa) const;

 private:
  void finish_and_store(const Step& step, uint32_t layer, const GqaSpec& gqa, uint32_t row) const;
  void attend_range(const Step& step, uint32_t layer, const GqaSpec& gqa, uint32_t kv_head, uint32_t begin,
                    uint32_t end) const;

  Rows queries_, keys_, values_;
  Activations attended_;
};

}  // namespace plimsoll

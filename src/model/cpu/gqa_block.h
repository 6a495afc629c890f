#pragma once

#include "model/cpu/cca_block.h"

namespace plimsoll {

// Grouped-query attention.
class GqaBlock {
 public:
  static GqaBlock carve(Arena& arena, const ModelSpec& spec, uint32_t rows);

  // Only puts the step's rows into the layer's cache. The layer has no window.
  void store(const Step& step, uint32_t layer, const GqaSpec& gqa) const;
  void run(const Step& step, uint32_t layer, const GqaSpec& gqa) const;

 private:
  void project(const Step& step, uint32_t layer, const GqaSpec& gqa) const;
  void finish_and_store(const Step& step, uint32_t layer, const GqaSpec& gqa, uint32_t row) const;
  void attend_rows(const Step& step, uint32_t layer, const GqaSpec& gqa, uint32_t first_row, uint32_t rows) const;
  void attend_range(const Step& step, uint32_t layer, const GqaSpec& gqa, uint32_t kv_head, uint32_t begin,
                    uint32_t end) const;
  void apply_gates(const GqaSpec& gqa, uint32_t row) const;

  Rows queries_, keys_, values_;
  Activations attended_;
  CcaBlock cca_;
};

}  // namespace plimsoll

// What a part of a model asks for. Loading, the plan, the page layout, saving and shifting all fold over this, and so
// know no kind of block.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "compute/experts.h"
#include "compute/ngram_table.h"
#include "formats/stored_matrix.h"

namespace plimsoll {

enum class RowKind : uint8_t { kKeys, kValues, kLatents, kIndexerKeys };

// A key and a value for each token and head.
struct KvNeed {
  uint32_t heads = 0, head_size = 0;
  uint32_t window = 0;  // how many rows a token sees, its own included, or 0 for all
  uint32_t rope = 0;    // that the keys were rotated by, as an index into ModelSpec::ropes
};

// Rows that can be gathered one by one: rotated values, and then plain ones.
struct KeyRowsNeed {
  RowKind kind = RowKind::kLatents;
  uint32_t rotated = 0, plain = 0;
  uint32_t rope = 0;
  bool may_quantize = true;
  uint32_t run = 1, window = 0;  // as in KeyRows
};

// For each row of a step, 32-bit values that a sublayer leaves for those above it. One name is one buffer.
struct CarriedNeed {
  std::string_view name;
  uint32_t size = 0;
};

// A tensor that is not present costs nothing, so optional ones are listed like the others.
struct Needs {
  std::vector<StoredMatrix> matrices;
  std::vector<StoredMatrix> divisible;  // those of them that only Device::multiply() takes, and so may stream in part
  std::vector<StoredMatrix> vectors;    // norms, biases and taps, which are decoded to floats once
  const Experts* experts = nullptr;     // streamed from disk
  const NgramTable* ngrams = nullptr;   // its rows are read from the start of a step, into Step::ngrams

  std::optional<KvNeed> kv;
  std::vector<KeyRowsNeed> key_rows;
  uint32_t chosen_rows = 0;                  // the most that it asks Device::choose_rows() for
  size_t state_floats = 0;                   // for each sequence; they start as zeros, and cannot be rewound
  size_t state_inputs = 0;                   // the floats of each row that its operations on them take, in all
  uint32_t delta_heads = 0, delta_size = 0;  // the matrices of a delta rule, with which that state begins
  std::vector<CarriedNeed> carried;

  void add_matrices(std::initializer_list<StoredMatrix> more) { matrices.insert(matrices.end(), more); }
  void add_divisible(std::initializer_list<StoredMatrix> more) {
    add_matrices(more);
    divisible.insert(divisible.end(), more);
  }
  void add_vectors(std::initializer_list<StoredMatrix> more) { vectors.insert(vectors.end(), more); }
  void add_experts(const Experts& routed) {
    experts = &routed;
    const StoredMlp& first = routed.weights.empty() ? StoredMlp() : routed.weights.front();
    add_vectors({routed.choice_bias, routed.scales, first.gate.factors(), first.up.factors(), first.down.factors()});
    if (const auto& clamped = routed.clamped) add_vectors({clamped->gate_bias, clamped->up_bias, clamped->down_bias});
  }
  bool has_state() const {
    const auto slides = [](const auto& rows) { return rows.window > 0; };
    return state_floats > 0 || (kv && slides(*kv)) || std::ranges::any_of(key_rows, slides);
  }
};

}  // namespace plimsoll

// What the CPU's blocks share during one forward step.
#pragma once

#include "base/thread_pool.h"
#include "model/batch.h"
#include "model/cpu/activations.h"
#include "model/cpu/products.h"
#include "model/page_layout.h"
#include "model/spec.h"
#include "store/expert_cache.h"

namespace plimsoll {

// What a device is built on. All of it outlives the device.
struct Resources {
  const ModelSpec& spec;
  const PageLayout& layout;
  const ResidentWeights& weights;
  ExpertCache& experts;
  Disk& disk;
  ThreadPool& pool;
};

// Where a row of the step lives in its sequence.
struct RowPlace {
  const PageTable* context;
  uint32_t row;
  int32_t position;
  std::byte* state_block = nullptr;
};

// One sequence's rows of the step.
struct Run {
  uint32_t first, count;
  std::byte* state_block;
};

struct Step : Resources {
  uint32_t rows = 0;
  Batch batch;
  const RowPlace* places = nullptr;
  Rows rotations;
  Rows residual;
  Activations normed;  // a block's input
  Rows branch;         // a block's output

  Product product(const StoredMatrix& matrix, const Activations& input, Rows out) const {
    return {weights.matrix(matrix), input.input(matrix.type, rows), out};
  }
  // normed = rms_norm(residual), also in the given quantised forms.
  void normalize(const StoredMatrix& norm, InputFormats formats) const;
  // residual += residual_scale * (branch + bias), each side rescaled first if `join` says so.
  void add_branch(const JoinSpec& join, const StoredMatrix& bias = {}) const;
  void add_branch_row(const JoinSpec& join, uint32_t row) const;
  void rescale_row(const Rescaling& rescaling, float* values) const;
  // For work that must take a sequence's rows in order: the threads share out sequences and parts.
  void for_each_run(uint32_t parts, FunctionRef<void(const Run&, uint32_t part)> work) const;
};

}  // namespace plimsoll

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
};

struct Step : Resources {
  uint32_t rows = 0;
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
  // residual += residual_scale * (branch + bias)
  void add_branch(const StoredMatrix& bias = {}) const;
};

}  // namespace plimsoll

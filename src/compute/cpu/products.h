#pragma once

#include <span>

#include "base/thread_pool.h"
#include "compute/cpu/activations.h"

namespace plimsoll {

struct HostProduct {
  WeightView weights;
  InputRows inputs;
  HostRows out;
};

// Computes independent products as one job. Threads split outputs, never a sum.
void multiply_all(ThreadPool& pool, std::span<const HostProduct> products);

}  // namespace plimsoll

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
// `beside` is as in ThreadPool::for_ranges().
void multiply_all(ThreadPool& pool, std::span<const HostProduct> products, FunctionRef<void()> beside = [] {});

}  // namespace plimsoll

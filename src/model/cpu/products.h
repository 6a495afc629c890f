#pragma once

#include <span>

#include "base/thread_pool.h"
#include "model/cpu/activations.h"

namespace plimsoll {

struct Product {
  WeightView weights;
  InputRows inputs;
  Rows out;
};

// Computes independent products as one job. Threads split outputs, never a sum.
void multiply_all(ThreadPool& pool, std::span<const Product> products);

inline void multiply_all(ThreadPool& pool, std::initializer_list<Product> products) {
  multiply_all(pool, std::span(products));
}

}  // namespace plimsoll

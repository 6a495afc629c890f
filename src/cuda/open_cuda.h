#pragma once

#include <memory>

#include "gpu/accelerator.h"

namespace plimsoll {

// The first GPU that CUDA_VISIBLE_DEVICES leaves, or why there is none.
Result<std::unique_ptr<Accelerator>> open_cuda();

}  // namespace plimsoll

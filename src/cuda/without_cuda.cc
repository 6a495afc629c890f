#include "cuda/open_cuda.h"

namespace plimsoll {

Result<std::unique_ptr<Accelerator>> open_cuda() {
  return bad_usage("this build has no GPU support; build with `make cuda`, or leave out --gpu-memory");
}

}  // namespace plimsoll

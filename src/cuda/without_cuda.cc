#include "cuda/open_cuda.h"

namespace plimsoll {

Result<std::unique_ptr<Accelerator>> open_cuda() {
  return bad_usage("this build can plan for a GPU but has no kernels to run on one; leave out --gpu-memory");
}

}  // namespace plimsoll

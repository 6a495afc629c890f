// MLX's quantised folders: safetensors in which a matrix is NAME.weight, with its codes packed into U32, NAME.scales
// and, in the affine mode, NAME.biases. Each matrix has its own bits and groups, which its shapes give away.
#pragma once

#include <optional>
#include <string_view>

#include "formats/catalogue.h"
#include "formats/stored_matrix.h"

namespace plimsoll {

bool is_mlx_quantized(const Catalogue& catalogue);

// Refuses a mode in config.json, for the model or for one matrix, that the kernels lack.
Status check_mlx_modes(const Catalogue& catalogue);

struct MlxTensors {
  const TensorInfo *codes, *scales;
  const TensorInfo* minimums;  // MLX's "biases"; may be null
};

// Nothing if `name` is a plain tensor.
std::optional<MlxTensors> find_mlx_tensors(const Catalogue& catalogue, std::string_view name);

// The first of `stack` matrices of the shape that the model's settings call for.
Result<StoredMatrix> mlx_matrix(const MlxTensors& tensors, uint32_t rows, uint32_t columns, uint32_t stack);

}  // namespace plimsoll

// The Colibri container: safetensors shards in which a quantised matrix is two flat tensors, NAME with its codes and
// NAME.qs with its scales. Neither its shape nor its encoding is stored.
#pragma once

#include <string_view>

#include "formats/catalogue.h"
#include "formats/stored_matrix.h"

namespace plimsoll {

inline constexpr std::string_view kColibriScalesSuffix = ".qs";

bool holds_colibri_tensors(const Catalogue& catalogue);

// The scales of the tensor `name`, or null if it is a plain tensor.
const TensorInfo* find_colibri_scales(const Catalogue& catalogue, std::string_view name);

// Tells the encoding from the two tensors' sizes and the shape that the model's settings call for.
Result<StoredMatrix> find_colibri_matrix(const Catalogue& catalogue, std::string_view name, uint32_t rows,
                                         uint32_t columns);

}  // namespace plimsoll

// The Colibri container: safetensors shards in which a quantised matrix is two flat tensors, NAME with its codes and
// NAME.qs with its scales. Its shape is not stored, and its encoding need not be.
#pragma once

#include <string>
#include <string_view>

#include "formats/catalogue.h"
#include "formats/stored_matrix.h"

namespace plimsoll {

inline constexpr std::string_view kColibriScalesSuffix = ".qs";
inline constexpr std::string_view kColibriStampKey = "colibri.fmt";

// A shard's optional stamp names its tensors' encodings. Refuses those that sizes alone would not give away.
Status check_colibri_stamp(std::string_view stamp, const std::string& path);

bool holds_colibri_tensors(const Catalogue& catalogue);

// The scales of the tensor `name`, or null if it is a plain tensor.
const TensorInfo* find_colibri_scales(const Catalogue& catalogue, std::string_view name);

// Tells the encoding from the two tensors' sizes and the shape that the model's settings call for.
Result<StoredMatrix> find_colibri_matrix(const Catalogue& catalogue, std::string_view name, uint32_t rows,
                                         uint32_t columns);

}  // namespace plimsoll

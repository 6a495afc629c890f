// Every tensor type that the containers define, so that one the kernels lack can still be sized and named.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "formats/weight_type.h"

namespace plimsoll {

struct StoredType {
  std::string_view name;
  uint32_t block_values;
  uint32_t block_bytes;
  std::optional<WeightType> weight_type;
};

std::optional<StoredType> find_gguf_type(uint32_t code);
std::optional<StoredType> find_safetensors_type(std::string_view dtype);

}  // namespace plimsoll

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/catalogue.h"

namespace plimsoll {

inline constexpr std::string_view kConfigName = "config.json";
inline constexpr std::string_view kGenerationConfigName = "generation_config.json";
inline constexpr std::string_view kSafetensorsIndexName = "model.safetensors.index.json";

// In all three, `names` is the folder's listing.

bool has_safetensors_weights(std::span<const std::string> names);

// The names of the files that hold the model's weights, whether or not they are there.
Result<std::vector<std::string>> safetensors_shards(const Source& source, const std::string& folder,
                                                    std::span<const std::string> names);

// Fills in everything but the catalogue's source.
Status read_safetensors(const std::string& folder, std::span<const std::string> names, Catalogue& catalogue);

}  // namespace plimsoll

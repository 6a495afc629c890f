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

// In all of these, `names` is the folder's listing.

bool has_safetensors_weights(std::span<const std::string> names);

// The names of the files that hold the model's weights, whether or not they are there.
Result<std::vector<std::string>> safetensors_shards(const Source& source, const std::string& folder,
                                                    std::span<const std::string> names);

// The listing without the weights of any other model than the one that `named` is, or is a part or the index of.
// Adds the heap that finding them took to the catalogue's.
Result<std::vector<std::string>> listing_for_named(const std::string& folder, std::vector<std::string> names,
                                                   std::string_view named, Catalogue& catalogue);

// Fills in everything but the catalogue's source.
Status read_safetensors(const std::string& folder, std::span<const std::string> names, Catalogue& catalogue);

}  // namespace plimsoll

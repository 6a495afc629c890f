// The folders in which programs keep models. What is not there, or cannot be read, holds none.
#pragma once

#include <filesystem>
#include <vector>

#include "hub/cache.h"
#include "hub/selection.h"
#include "plimsoll/library.h"

namespace plimsoll {

// Sorted.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

void add_hub_models(const HubSettings& settings, std::vector<StoredModel>& models);
void add_ollama_models(std::vector<StoredModel>& models);
void add_lm_studio_models(std::vector<StoredModel>& models);

}  // namespace plimsoll

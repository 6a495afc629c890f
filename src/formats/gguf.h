#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/catalogue.h"

namespace plimsoll {

// The language models among some file names, sorted, each as its only or first part (which may itself be absent).
std::vector<std::string> gguf_models(std::span<const std::string> names);

// Fills in everything but the catalogue's source. `path` is any part.
Status read_gguf(const std::string& path, Catalogue& catalogue);

}  // namespace plimsoll

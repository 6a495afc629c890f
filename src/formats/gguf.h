#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/catalogue.h"

namespace plimsoll {

// Whether a file is named as the small model that guesses tokens ahead for another, such as mtp-NAME.gguf.
bool is_draft_name(std::string_view path);

// The language models among some file names, sorted, each as its only or first part (which may itself be absent).
std::vector<std::string> gguf_models(std::span<const std::string> names);

// Fills in everything but the catalogue's source. `path` is any part.
Status read_gguf(const std::string& path, Catalogue& catalogue);

}  // namespace plimsoll

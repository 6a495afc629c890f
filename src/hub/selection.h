#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "formats/safetensors.h"
#include "formats/source.h"
#include "hub/name.h"

namespace plimsoll {

// What comes with safetensors weights, where the repository has it. Most of these change the model's answers.
inline constexpr auto kSmallFiles = std::to_array<std::string_view>(
    {kConfigName, kGenerationConfigName, kSafetensorsIndexName, "special_tokens_map.json", "chat_template.jinja",
     "tokenizer.json", "tokenizer_config.json"});

// The files of a repository that a name stands for. Paths count from its root.
struct Selection {
  std::vector<std::string> files;  // weights last, so that a cache that has them has the rest
  std::string entry;               // what to open: a GGUF file, or nothing for the root
  bool is_first_choice = true;     // false if more files could have made for a better selection

  std::string path_under(const std::string& root) const;
};

// `paths` is every file below `root`, sorted. Fails if the model lacks one of its files.
Result<Selection> select_files(const HubName& name, const Source& source, const std::string& root,
                               std::span<const std::string> paths);

// For each GGUF model among the paths, the shortest end of its name that selects it.
std::vector<std::string> list_quants(std::span<const std::string> paths);

}  // namespace plimsoll

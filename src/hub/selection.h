#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/source.h"
#include "hub/name.h"

namespace plimsoll {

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

}  // namespace plimsoll

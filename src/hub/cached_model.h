#pragma once

#include <string>

#include "hub/cache.h"

namespace plimsoll {

// What the cache holds of the model that a name stands for.
struct CachedModel {
  enum class State : uint8_t {
    kAbsent,
    kLacking,   // files that its commit is known to have are missing
    kUnproven,  // it opens, but only the hub can tell that it is all there, or that the name means it
    kComplete,
  };
  State state = State::kAbsent;
  std::string path;
  // Set if safetensors weights are there. Completing them must not turn into a download of newer ones, or of a GGUF.
  std::string commit;
  std::string missing;  // the names of the files that it lacks or, if unproven, may lack

  // The paths among which to select.
  std::vector<std::string> candidates(const Repository::Files& files) const;
};

CachedModel find_cached(const HubName& name, const RepositoryCache& cache);

}  // namespace plimsoll

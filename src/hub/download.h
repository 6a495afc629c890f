#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "hub/cache.h"
#include "hub/repository.h"

namespace plimsoll {

// Told how much of the file is there. An error ends the download.
using FileProgress = std::function<Status(uint64_t bytes)>;

// Brings one of the repository's files into its snapshot, going on from what an earlier try left.
Status download_file(const Repository& repository, const std::string& file, const RepositoryCache& cache,
                     const FileProgress& progress);

}  // namespace plimsoll

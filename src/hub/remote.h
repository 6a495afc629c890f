#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "formats/source.h"
#include "hub/client.h"
#include "hub/settings.h"
#include "plimsoll/hub.h"

namespace plimsoll {

Watcher watcher_for(const PullOptions& options);

struct ModelLocation {
  std::shared_ptr<const Source> source;
  std::string path;
};

// Where the headers of an "hf:" name can be read without downloading it: in the cache if the whole model is there,
// else on the hub, by range requests. The source keeps a copy of `options`.
Result<ModelLocation> locate_headers(std::string_view name, const PullOptions& options = {});

// pull() with other settings than the environment's.
Result<std::string> pull_with(const HubSettings& settings, std::string_view name, const DownloadProgress& progress,
                              const PullOptions& options);

}  // namespace plimsoll

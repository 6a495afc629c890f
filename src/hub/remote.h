#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "formats/source.h"

namespace plimsoll {

struct ModelLocation {
  std::shared_ptr<const Source> source;
  std::string path;
};

// Where the headers of an "hf:" name can be read without downloading it: in the cache if the whole model is there,
// else on the hub, by range requests.
Result<ModelLocation> locate_headers(std::string_view name);

}  // namespace plimsoll

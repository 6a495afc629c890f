// The sampling settings that a model's files ask for.
#pragma once

#include <string>
#include <vector>

#include "formats/metadata.h"
#include "plimsoll/sampling.h"

namespace plimsoll {

struct SamplingDefaults {
  Sampling sampling;                  // always valid
  std::vector<std::string> warnings;  // one for each setting of the files that `sampling` does not hold
};

// From generation_config.json or GGUF's general.sampling.*, else settings that suit chat.
SamplingDefaults read_sampling_defaults(const Metadata& metadata);

}  // namespace plimsoll

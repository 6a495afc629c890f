// The sampling settings that a model's files ask for.
#pragma once

#include <string>
#include <vector>

#include "formats/metadata.h"
#include "plimsoll/request.h"
#include "plimsoll/sampling.h"

namespace plimsoll {

struct SamplingDefaults {
  Sampling sampling;                  // always valid
  std::vector<std::string> warnings;  // one for each setting of the files that `sampling` does not hold
};

// From generation_config.json or GGUF's general.sampling.*, else settings that suit chat.
SamplingDefaults read_sampling_defaults(const Metadata& metadata);

// Bans the tokens that the files list under suppress_tokens, but for those that have a bias already. Gemma 4 12B would
// otherwise write the marks that end an image or a sound.
void add_suppressed_tokens(const Metadata& metadata, uint32_t vocabulary, std::vector<LogitBias>& biases);

}  // namespace plimsoll

// The models that this machine holds, and the names that people type for them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plimsoll/hub.h"

namespace plimsoll {

struct StoredModel {
  enum class Keeper : uint8_t { kHubCache, kOllama, kLmStudio };

  std::string name;  // OWNER/NAME[:QUANT], or Ollama's NAME:TAG
  std::string path;  // for Model::open(), which may still refuse it
  Keeper keeper = Keeper::kHubCache;
  Bytes size;
  int64_t modified = 0;  // in seconds since 1970
  std::string warning;   // of what its keeper would apply, and Plimsoll does not
};

// From the Hugging Face cache and the folders of Ollama and LM Studio, by name. It reads no model, and uses no network.
Result<std::vector<StoredModel>> list_models();

// Which of the names are meant by what was typed. Case does not matter, and the owner and the part after the colon may
// be left out.
std::vector<size_t> match_names(std::string_view typed, std::span<const std::string> names);

// A model by the name that it goes by, and by what open_headers() takes: a path or an "hf:" name.
struct NamedModel {
  std::string name, source;
};

// Takes a path, an "hf:" name, a name from list_models(), OWNER/NAME[:QUANT], or a URL on the hub.
Result<NamedModel> resolve_name(const std::string& typed, const PullOptions& options = {});

// Deletes a model from the Hugging Face cache, and gives what it was. Those of other keepers are refused.
Result<StoredModel> remove_model(const std::string& typed);

struct HubChoice {
  std::string name;  // hf:OWNER/NAME:QUANT
  Bytes download;
  bool is_default = false;  // what the name without a QUANT stands for
};

// The GGUF models of an "hf:" name's repository, smallest first. None where the cache shows that it has no choice.
Result<std::vector<HubChoice>> list_choices(std::string_view name, const PullOptions& options = {});

}  // namespace plimsoll

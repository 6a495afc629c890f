// Models named "hf:OWNER/NAME[:QUANT]", kept in the standard Hugging Face cache.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "plimsoll/bytes.h"

namespace plimsoll {

bool is_hub_name(std::string_view model);

// Told the file in hand and how much of the whole download is there. Returning false cancels; what has arrived is kept.
using DownloadProgress = std::function<bool(std::string_view file, Bytes done, Bytes total)>;

// Downloads what the cache lacks, resuming and checking hashes, and gives the local path to open.
Result<std::string> pull(std::string_view name, const DownloadProgress& progress = {});

}  // namespace plimsoll

// The index and the headers of safetensors files.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "formats/catalogue.h"

namespace plimsoll {

// The most heap that reading and parsing a document takes, besides the result.
Bytes json_reading_bytes(uint64_t document_bytes);

// The files that an index names, each checked to lie below the index's folder.
Result<std::set<std::string, std::less<>>> read_shard_names(const Source& source, const std::string& index_path);

// Offsets count from the end of the header.
Result<std::vector<TensorInfo>> read_safetensors_header(const Source& source, const FileRange& header);

}  // namespace plimsoll

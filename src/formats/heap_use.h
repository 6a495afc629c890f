// Upper bounds on the heap that the parts of a catalogue hold.
#pragma once

#include <string>
#include <vector>

#include "formats/metadata.h"
#include "plimsoll/bytes.h"

namespace plimsoll {

// One allocation, with the allocator's header and rounding.
Bytes heap_block(uint64_t size);
Bytes heap_of(const std::string& text);
// Rounded up generously, so that a plan does not change with where the model lies.
Bytes heap_of_path(const std::string& path);
Bytes heap_of(const std::string& key, const MetadataValue& value);
Bytes heap_of(const Metadata& metadata);

}  // namespace plimsoll

// Upper bounds on the heap that containers hold.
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

template <class T>
Bytes heap_of(const std::vector<T>& items) {
  return heap_block(items.capacity() * sizeof(T));
}

inline Bytes heap_of(const StringList& list) { return heap_of(list.text) + heap_of(list.ends); }

// While a container doubles, it holds its old block too.
inline Bytes while_growing(Bytes grown) { return grown + heap_block(grown.count() / 2); }

}  // namespace plimsoll

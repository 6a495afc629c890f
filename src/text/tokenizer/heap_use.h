// Upper bounds on the heap that containers take, with malloc's own overhead.
#pragma once

#include <string>
#include <vector>

#include "formats/metadata.h"
#include "plimsoll/bytes.h"

namespace plimsoll::tokenizing {

// Malloc adds a header to each block, and rounds a large one up to whole pages.
inline Bytes heap_of_block(size_t size) { return Bytes(size + (size < 4096 ? 32 : 4096 + 32)); }

inline Bytes heap_of(const std::string& text) { return heap_of_block(text.capacity() + 1); }

template <class T>
Bytes heap_of(const std::vector<T>& items) {
  return heap_of_block(items.capacity() * sizeof(T));
}

inline Bytes heap_of(const StringList& list) { return heap_of(list.text) + heap_of(list.ends); }

// While a container doubles, it holds its old block too.
inline Bytes while_growing(Bytes grown) { return grown + heap_of_block(grown.count() / 2); }

}  // namespace plimsoll::tokenizing

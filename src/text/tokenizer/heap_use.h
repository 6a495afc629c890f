// Upper bounds on the heap that the tokenizer's containers take.
#pragma once

#include <vector>

#include "formats/heap_use.h"

namespace plimsoll::tokenizing {

using plimsoll::heap_of;

template <class T>
Bytes heap_of(const std::vector<T>& items) {
  return heap_block(items.capacity() * sizeof(T));
}

inline Bytes heap_of(const StringList& list) { return heap_of(list.text) + heap_of(list.ends); }

// While a container doubles, it holds its old block too.
inline Bytes while_growing(Bytes grown) { return grown + heap_block(grown.count() / 2); }

}  // namespace plimsoll::tokenizing

#include "text/jinja/sorting.h"

#include <algorithm>
#include <numeric>

#include "text/jinja/operators.h"

namespace plimsoll::jinja {

// Merges by hand: std::stable_sort allocates outside the budget, and may leave its range if a NaN breaks the order.
Value sorted(const Value& array, const Value& keys, bool descending) {
  const size_t size = array.items().size();
  Vector<size_t> positions(size);
  Vector<size_t> merged(size);
  std::iota(positions.begin(), positions.end(), size_t{0});
  const auto precedes = [&](size_t a, size_t b) {
    return compare(descending ? Operator::kGreater : Operator::kLess, keys.items()[a], keys.items()[b]);
  };
  for (size_t run = 1; run < size; run *= 2) {
    for (size_t begin = 0; begin < size; begin += 2 * run) {
      const size_t* first = positions.data() + begin;
      const size_t* middle = positions.data() + std::min(begin + run, size);
      const size_t* last = positions.data() + std::min(begin + 2 * run, size);
      std::merge(first, middle, middle, last, merged.data() + begin, precedes);
    }
    positions.swap(merged);
  }
  Value list = Value::container(Kind::kList);
  list.items().reserve(size);
  for (const size_t position : positions) list.items().push_back(array.items()[position]);
  return list;
}

}  // namespace plimsoll::jinja

#include "compute/ranks/exchange.h"

#include <algorithm>

namespace plimsoll {

Exchange::Exchange(const ExpertSet& set) {
  constexpr uint64_t kMostRoutes = 2048;
  constexpr Bytes kMostRowBytes = MiB(32);
  for (uint32_t index = 0; index < set.trunk_layers; ++index) {
    const std::span<const StoredMlp> own = set.used_by(index);
    const auto count = static_cast<uint32_t>(own.size());
    const uint32_t owner = set.owner_of(index);
    first_bits_.push_back(owner == index ? std::exchange(experts_, experts_ + count) : first_bits_[owner]);
    counts_.push_back(count);
    widest_layer_ = std::max(widest_layer_, count);
    if (count > 0) width_ = std::max({width_, own.front().gate.columns, own.front().down.rows});
  }
  most_routes_ = static_cast<uint32_t>(std::min(kMostRoutes, kMostRowBytes.count() / row_bytes()));
}

size_t Exchange::most_bytes_before_rows() const {
  return std::max(held_bytes(), RequestHead{.experts = widest_layer_, .routes = most_routes_}.bytes_before_rows());
}

bool Exchange::holds(std::span<const std::byte> held, uint32_t sublayer, uint32_t expert) const {
  const uint32_t bit = first_bits_[sublayer] + expert;
  return (held[bit / 8] >> bit % 8 & std::byte{1}) != std::byte{0};
}

void Exchange::write_held(const ExpertCache& cache, std::span<std::byte> held) const {
  std::ranges::fill(held, std::byte{0});
  for (uint32_t sublayer = 0; sublayer < counts_.size(); ++sublayer) {
    for (uint32_t expert = 0; expert < counts_[sublayer]; ++expert) {
      const uint32_t bit = first_bits_[sublayer] + expert;
      if (cache.holds(sublayer, expert)) held[bit / 8] |= std::byte{1} << bit % 8;
    }
  }
}

}  // namespace plimsoll

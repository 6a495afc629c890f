#include "compute/cpu/products.h"

#include <algorithm>

#include "base/profile.h"

namespace plimsoll {
namespace {

// A unit of work is a band of weight rows times a group of tokens. Bands come first, so that a run of units streams
// through the weights while the same tokens stay in the cache.
uint32_t bands_of(const HostProduct& product) { return divide_up(product.weights.rows, kMatmulBandRows); }

uint32_t token_groups_of(const HostProduct& product) {
  constexpr uint64_t kCachedInputBytes = KiB(512).count();
  const bool floats = input_format(product.weights.type) == InputFormat::kFloat;
  const uint64_t fitting = kCachedInputBytes / (uint64_t{product.weights.columns} * (floats ? 4 : 1));
  return divide_up(product.inputs.count, static_cast<uint32_t>(std::clamp<uint64_t>(fitting, 48, kMatmulMostTokens)));
}

uint32_t units_of(const HostProduct& product) { return bands_of(product) * token_groups_of(product); }

void multiply_units(const HostProduct& product, uint32_t begin, uint32_t end) {
  const uint32_t bands = bands_of(product), groups = token_groups_of(product);
  const auto first_token_of = [&](uint64_t group) {
    return static_cast<uint32_t>(product.inputs.count * group / groups);
  };
  while (begin < end) {
    const uint32_t group = begin / bands, band = begin % bands, band_count = std::min(end - begin, bands - band);
    const uint32_t first_row = band * kMatmulBandRows, first_token = first_token_of(group);
    const uint32_t rows = std::min(band_count * kMatmulBandRows, product.weights.rows - first_row);
    matmul(product.weights.band(first_row, rows),
           product.inputs.slice(first_token, first_token_of(group + 1) - first_token),
           product.out[first_token] + first_row, product.out.stride);
    begin += band_count;
  }
}

}  // namespace

void multiply_all(ThreadPool& pool, std::span<const HostProduct> products, FunctionRef<void()> beside) {
  const Profile::Scope scope(Activity::kDenseProducts);
  uint32_t units = 0;
  for (const HostProduct& product : products) units += units_of(product);
  const auto work = [&](uint32_t begin, uint32_t end) {
    uint32_t first = 0;
    for (const HostProduct& product : products) {
      const uint32_t next = first + units_of(product);
      if (begin < next && first < end)
        multiply_units(product, std::max(begin, first) - first, std::min(end, next) - first);
      first = next;
    }
  };
  pool.for_ranges(units, work, beside);
}

}  // namespace plimsoll

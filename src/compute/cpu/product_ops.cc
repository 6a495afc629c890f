#include <algorithm>
#include <array>
#include <utility>

#include "base/profile.h"
#include "compute/cpu/cpu_device.h"
#include "compute/cpu/products.h"
#include "kernels/matmul_transposed.h"

namespace plimsoll {
namespace {

static_assert(KeyRows::kMostWidth <= kTransposedMostColumns);

constexpr size_t kMostProducts = 32;
constexpr uint32_t kTokensPerTask = 32;

// A head's input does not start on a block of its row, so it is rounded here.
void multiply_head(const WeightView& weights, HostRows inputs, uint32_t count, HostRows out) {
  const InputFormat format = input_format(weights.type);
  if (format == InputFormat::kFloat) return matmul(weights, inputs.as_input(count), out.data, out.stride);
  CHECK(weights.columns <= KeyRows::kMostWidth);
  InputBlock blocks[kTokensPerTask][divide_up(KeyRows::kMostWidth, InputBlock::kValues)];
  for (uint32_t row = 0; row < count; ++row) quantize_input(inputs[row], weights.columns, format, blocks[row]);
  matmul(weights, {reinterpret_cast<const std::byte*>(blocks), sizeof(blocks[0]), count}, out.data, out.stride);
}

}  // namespace

WeightView CpuDevice::view(const StoredMatrix& matrix) const {
  const std::optional<WeightView> leased = dense_.matrix(matrix);
  return leased ? *leased : weights_.matrix(matrix);
}

Activations CpuDevice::rounded(const DeviceFloats& input, InputFormats formats) {
  CHECK(input.heads == 1 &&
        uint64_t{input.rows} * divide_up(input.size, InputBlock::kValues) <= scratch_.rounded_blocks);
  const Activations activations(host(input), input.size, scratch_.rounded_input);
  if (formats.per32 || formats.per256) for_rows(input, [&](uint32_t row) { activations.round(row, formats); });
  return activations;
}

// Starting reads takes microseconds each, and no other thread need wait for that.
void CpuDevice::run_products(std::span<const HostProduct> products) {
  multiply_all(pool_, products, [&] { disk_.poll(); });
}

void CpuDevice::multiply(DeviceFloats input, std::initializer_list<Product> products) {
  InputFormats formats;
  for (const Product& product : products) formats.add(product.matrix.type);
  const Activations activations = rounded(input, formats);
  std::array<HostProduct, kMostProducts> work;
  size_t count = 0;
  for (const auto& [matrix, out] : products) {
    if (!matrix.present()) continue;
    CHECK(matrix.columns == input.size && matrix.rows == out.size && out.rows == input.rows);
    for (uint32_t first = 0, most = dense_.rows_at_once(matrix); first < matrix.rows; first += most) {
      if (count == work.size()) run_products(std::span(work).first(std::exchange(count, 0)));
      const uint32_t rows = std::min(most, matrix.rows - first);
      work[count++] = {view(matrix.slice(first, rows)), activations.input(matrix.type, input.rows),
                       host(out.take_values(first, rows))};
    }
  }
  run_products(std::span(work).first(count));
  for (const auto& [matrix, out] : products) scale(out, weights_.factor(matrix));
}

Status CpuDevice::multiply_by_head(DeviceFloats input, const StoredMatrix& head, DeviceFloats out) {
  const auto& groups = dense_.policy().groups();
  if (groups.empty()) multiply(input, {{head, out}});
  for (uint32_t group = dense_.first_of_head(), row = 0; group < groups.size(); ++group) {
    const Profile::Scope waiting(Activity::kDiskWait);
    TRY(dense_.lease(group));
    const StoredMatrix& band = dense_.policy().matrices()[groups[group].front()].stored;
    multiply(input, {{band, out.take_values(row, band.rows)}});
    row += band.rows;
  }
  return {};
}

void CpuDevice::multiply_heads(DeviceFloats input, const HeadMatrices& matrices, DeviceFloats out) {
  CHECK(input.heads == out.heads && matrices.rows == (matrices.transposed ? input : out).size);
  const WeightView weights = view(matrices.matrix);
  const HostRows inputs = host(input), results = host(out);
  const uint32_t tasks_per_head = divide_up(input.rows, kTokensPerTask);
  pool_.for_each(input.heads * tasks_per_head, [&](uint32_t task) {
    const uint32_t head = task / tasks_per_head, first = task % tasks_per_head * kTokensPerTask;
    const uint32_t count = std::min(kTokensPerTask, input.rows - first);
    const WeightView band = weights.band(matrices.first_row + head * matrices.every, matrices.rows);
    if (!matrices.transposed) return multiply_head(band, inputs.from(first, head), count, results.from(first, head));
    matmul_transposed(band, inputs.from(first, head).as_input(count), results.at(first, head), results.stride);
  });
  scale(out, weights_.factor(matrices.matrix));
  disk_.poll();
}

}  // namespace plimsoll

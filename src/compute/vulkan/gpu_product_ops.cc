#include <algorithm>

#include "compute/vulkan/gpu_device.h"

namespace plimsoll {

shader::Rows GpuDevice::rounded_for(WeightType type, shader::Rows input, uint32_t columns, Layers layers, Room room) {
  using shader::Quantize;
  const InputFormat format = input_format(type);
  if (format == InputFormat::kFloat) return input;
  const uint32_t groups = columns / Quantize::kGroupValues, words = groups * Quantize::kGroupWords;
  const shader::Rows rounded{rooms_[room].address, layers.jobs != 0 ? words : words * layers.count, words};
  const uint32_t groups_per_scale = format == InputFormat::kScalePer256 ? 256 / Quantize::kGroupValues : 1;
  stream_.launch({Shader::kQuantize}, {divide_up(groups, shader::kNarrow), layers.tokens, layers.count},
                 Quantize{input, rounded, layers.jobs, layers.tokens, groups, groups_per_scale});
  return rounded;
}

// `product` says where everything is, and `shape` what the weights are.
void GpuDevice::launch_product(const StoredMatrix& shape, shader::Product product, Layers layers, Order order) {
  using shader::Product;
  product.jobs = layers.jobs;
  product.rows = shape.rows;
  product.columns = shape.columns;
  product.tokens = layers.tokens;
  product.row_bytes = static_cast<uint32_t>(row_bytes(shape.type, shape.columns));
  const auto launch = [&](Shader shader, uint32_t across, uint32_t tile_across, uint32_t tile_tokens) {
    stream_.launch(kernel_for(shader, shape.type),
                   {divide_up(across, tile_across), divide_up(layers.tokens, tile_tokens), layers.count}, product,
                   order);
  };
  if (shape.transposed)
    return launch(Shader::kProductTransposed, shape.columns, shader::kWide, Product::kTransposedTokens);
  if (layers.tokens <= 2 * Product::kFewTokens)
    return launch(Shader::kProductFew, shape.rows, Product::kFewRows, Product::kFewTokens);
  launch(Shader::kProductMany, shape.rows, Product::kManyRows, Product::kManyTokens);
}

void GpuDevice::multiply(DeviceFloats input, std::initializer_list<Product> products) {
  const auto is_here = [&](const Product& product) { return !gpu_weights_.bands_of(product.matrix).empty(); };
  multiplied_ = input;
  if (std::ranges::none_of(products, is_here)) return CpuDevice::multiply(input, products);
  const Layers all_rows{1, input.rows};
  std::array<shader::Rows, 3> inputs{};  // by InputFormat
  for (const Product& product : products) {
    const WeightType type = product.matrix.type;
    shader::Rows& rounded = inputs[static_cast<size_t>(input_format(type))];
    if (is_here(product) && rounded.address == 0)
      rounded = rounded_for(type, on_gpu(input), input.size, all_rows, room_for(type));
  }
  Order order = Order::kAfter;
  for (const auto& [matrix, out] : products) {
    for (const GpuWeights::Band& band : gpu_weights_.bands_of(matrix)) {
      CHECK(matrix.columns == input.size && matrix.rows == out.size && out.rows == input.rows);
      launch_product(band.stored(),
                     {inputs[static_cast<size_t>(input_format(matrix.type))],
                      written(out.take_values(band.first_row, band.rows)), band.address},
                     all_rows, std::exchange(order, Order::kBeside));
    }
  }
  for (const Product& product : products) {
    if (product.matrix.present() && !is_here(product)) CpuDevice::multiply(input, {product});
  }
}

Status GpuDevice::multiply_by_head(DeviceFloats input, const StoredMatrix& head, DeviceFloats out) {
  is_gpu_sublayer_ = !gpu_weights_.bands_of(head).empty();
  if (!is_gpu_sublayer_) return CpuDevice::multiply_by_head(input, head, out);
  multiply(input, {{head, out}});
  return {};
}

void GpuDevice::multiply_heads(DeviceFloats input, const HeadMatrices& matrices, DeviceFloats out) {
  const std::span<const GpuWeights::Band> bands = gpu_weights_.bands_of(matrices.matrix);
  if (bands.empty()) return CpuDevice::multiply_heads(input, matrices, out);
  CHECK(bands.size() == 1);
  StoredMatrix shape = matrices.matrix.slice(0, matrices.rows);
  shape.transposed = matrices.transposed;
  // As many as there is room to round.
  const uint32_t at_once = std::max(1U, load_.scratch.widest_input / input.size);
  for (uint32_t first = 0; first < input.heads; first += at_once) {
    const Layers heads{std::min(at_once, input.heads - first), input.rows};
    shader::Rows inputs = on_gpu(input.take_heads(first, heads.count));
    if (!shape.transposed) inputs = rounded_for(shape.type, inputs, input.size, heads, room_for(shape.type));
    const uint64_t first_row = matrices.first_row + first * matrices.every;
    launch_product(shape,
                   {.inputs = inputs,
                    .results = written(out.take_heads(first, heads.count)),
                    .weights = bands.front().address + first_row * row_bytes(shape.type, shape.columns),
                    .head_rows = matrices.every},
                   heads, Order::kAfter);
  }
}

}  // namespace plimsoll

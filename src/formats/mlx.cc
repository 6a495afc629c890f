#include "formats/mlx.h"

#include <array>
#include <string>

#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr std::string_view kSettings = "quantization.", kCodesSuffix = ".weight";
constexpr std::string_view kRemedy = "use a folder in 4 or 8 bits, with groups of 32, 64 or 128";

Result<WeightType> type_of(const MlxTensors& tensors, uint64_t bits, uint64_t group) {
  const std::string& name = tensors.codes->name;
  if (tensors.scales->type_name == "U8") {
    if (bits == 4 && group == 32 && tensors.minimums == nullptr) return WeightType::MXFP4_SPLIT;
    return bad_model("tensor {} has scales of one byte, but is not in MLX's mxfp4 mode; {}", name, kRemedy);
  }
  if (tensors.minimums == nullptr)
    return bad_model("tensor {} has scales but no biases; the model is incomplete", name);
  if (tensors.minimums->type != tensors.scales->type || tensors.minimums->shape != tensors.scales->shape) {
    return bad_model("tensor {} differs in type or shape from {}", tensors.minimums->name, tensors.scales->name);
  }
  for (const WeightTypeInfo& known : kWeightTypes) {
    if (!is_affine(known.type) || scale_type(known.type) != tensors.scales->type) continue;
    if (8 * known.block_bytes == bits * known.block_values && (group == 32 || group == 64 || group == 128))
      return known.type;
  }
  return bad_model("tensor {} is in MLX's {} bits with groups of {}, which is not supported; {}", name, bits, group,
                   kRemedy);
}

}  // namespace

bool is_mlx_quantized(const Catalogue& catalogue) {
  return catalogue.container == Container::kSafetensors && catalogue.metadata.contains("quantization.bits");
}

Status check_mlx_modes(const Catalogue& catalogue) {
  if (!is_mlx_quantized(catalogue)) return {};
  for (const auto& [key, value] : catalogue.metadata.values()) {
    if (!key.starts_with(kSettings) || !key.ends_with(".mode")) continue;
    const std::string_view mode = catalogue.metadata.text(key).value_or("");
    if (mode == "affine" || mode == "mxfp4") continue;
    return bad_model("{}: {:?} is {:?}, but of MLX's modes only affine and mxfp4 are supported", catalogue.path,
                     key.substr(0, 120), mode.substr(0, 32));
  }
  return {};
}

std::optional<MlxTensors> find_mlx_tensors(const Catalogue& catalogue, std::string_view name) {
  if (!name.ends_with(kCodesSuffix) || !is_mlx_quantized(catalogue)) return std::nullopt;
  const std::string stem(name.substr(0, name.size() - kCodesSuffix.size()));
  const MlxTensors tensors{catalogue.find(name), catalogue.find(stem + ".scales"), catalogue.find(stem + ".biases")};
  return tensors.codes != nullptr && tensors.scales != nullptr ? std::optional(tensors) : std::nullopt;
}

Result<StoredMatrix> mlx_matrix(const MlxTensors& tensors, uint32_t rows, uint32_t columns, uint32_t stack) {
  CHECK(columns > 0);
  const TensorInfo &codes = *tensors.codes, &scales = *tensors.scales;
  if (codes.type_name != "U32" || (!scales.type && scales.type_name != "U8")) {
    return bad_model("tensor {} has type {} and its scales {}, but an MLX matrix has U32 and floats", codes.name,
                     codes.type_name, scales.type_name);
  }
  using Shape = std::array<uint64_t, 4>;
  const uint64_t words = codes.shape[0], groups = scales.shape[0];
  if (codes.shape != Shape{words, rows, stack, 1} || scales.shape != Shape{groups, rows, stack, 1} || groups == 0 ||
      32 * words % columns != 0 || columns % groups != 0) {
    return bad_model("tensor {} and its scales do not hold the {} x {} x {} values that the model's settings call for",
                     codes.name, stack, rows, columns);
  }
  const auto group = static_cast<uint32_t>(columns / groups);
  TRY_ASSIGN(const WeightType type, type_of(tensors, 32 * words / columns, group));
  StoredMatrix matrix{type, rows, columns, codes.file, codes.offset, group, scales.file, scales.offset};
  if (is_affine(type)) {
    matrix.minimums_file = tensors.minimums->file;
    matrix.minimums_offset = tensors.minimums->offset;
  }
  return matrix;
}

}  // namespace plimsoll

#include "model/families/tensors.h"

#include <algorithm>
#include <array>

#include "formats/colibri.h"

namespace plimsoll::families {
namespace {

using Shape = std::array<uint64_t, 4>;

// In the order in which the container's own tools print it.
std::string shape_text(const Shape& shape, bool contiguous_first) {
  size_t rank = shape.size();
  while (rank > 1 && shape[rank - 1] == 1) --rank;
  std::string text = "[";
  for (size_t i = 0; i < rank; ++i) {
    if (i > 0) text += ", ";
    text += std::to_string(shape[contiguous_first ? i : rank - 1 - i]);
  }
  return text + "]";
}

std::string supported_types() {
  std::string names;
  for (const WeightTypeInfo& type : kWeightTypes) {
    if (type.gguf_code) names.append(names.empty() ? "" : ", ").append(type.name);
  }
  return names;
}

}  // namespace

Tensors::Tensors(const Catalogue& catalogue, Settings& settings)
    : catalogue_(catalogue), settings_(settings), used_(catalogue.tensors.size()) {}

const TensorInfo* Tensors::take(std::string_view name) {
  const TensorInfo* tensor = catalogue_.find(name);
  if (tensor == nullptr) {
    settings_.refuse("tensor {} is missing; the model is incomplete, or its settings are another model's", name);
    return nullptr;
  }
  used_[static_cast<size_t>(tensor - catalogue_.tensors.data())] = true;
  return tensor;
}

uint32_t Tensors::rows_of(std::string_view name, uint32_t most) {
  const TensorInfo* tensor = take(name);
  if (tensor == nullptr) return 1;
  const uint64_t rows = tensor->shape[1];
  if (rows >= 1 && rows <= most) return static_cast<uint32_t>(rows);
  settings_.refuse("tensor {} has {} rows, but must have from 1 to {}", name, rows, most);
  return 1;
}

StoredMatrix Tensors::matrix(std::string_view name, uint32_t rows, uint32_t columns, uint32_t stack) {
  const TensorInfo* tensor = take(name);
  if (tensor == nullptr) return {};
  if (const TensorInfo* scales = find_colibri_scales(catalogue_, name); scales != nullptr && stack == 1) {
    take(scales->name);
    const Result<StoredMatrix> stored = find_colibri_matrix(catalogue_, name, rows, columns);
    if (stored.ok()) return *stored;
    settings_.keep(stored.error());
    return {};
  }
  if (!tensor->type) {
    settings_.refuse("tensor {} has type {}, which is not supported; use a model in {}", name, tensor->type_name,
                     supported_types());
    return {};
  }
  if (const Shape expected{columns, rows, stack, 1}; tensor->shape != expected) {
    settings_.refuse("tensor {} has shape {}, but the model's settings call for {}", name,
                     shape_text(tensor->shape, settings_.is_gguf()), shape_text(expected, settings_.is_gguf()));
    return {};
  }
  return {*tensor->type, rows, columns, tensor->file, tensor->offset};
}

StoredMatrix Tensors::vector(std::string_view name, uint32_t length) {
  const StoredMatrix stored = matrix(name, 1, length);
  if (info(stored.type).block_values == 1) return stored;
  settings_.refuse("tensor {} has type {}, but norms and biases must be floats", name, info(stored.type).name);
  return {};
}

void Tensors::skip(std::string_view prefix) {
  const auto& all = catalogue_.tensors;
  const auto name_of = [](const TensorInfo& tensor) { return std::string_view(tensor.name); };
  for (auto at = std::ranges::lower_bound(all, prefix, {}, name_of); at != all.end() && at->name.starts_with(prefix);
       ++at) {
    used_[static_cast<size_t>(at - all.begin())] = true;
  }
}

// Checkpoints carry buffers, copies of a tied head, and the heads of other tasks, all of which transformers skips.
bool Tensors::is_harmless(std::string_view unused_name) const {
  if (settings_.is_gguf() || unused_name == "lm_head.bias") return false;
  return !unused_name.starts_with(kLayerPrefix.checkpoint) || unused_name.ends_with(".rotary_emb.inv_freq");
}

void Tensors::refuse_unused() {
  for (size_t i = 0; i < used_.size(); ++i) {
    const std::string& name = catalogue_.tensors[i].name;
    if (used_[i] || is_harmless(name)) continue;
    settings_.refuse(
        "tensor {} is not supported in this family with these settings, and leaving it out would change "
        "the answer",
        printable(name));
    return;
  }
}

}  // namespace plimsoll::families

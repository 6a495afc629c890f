#include "model/reader/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "formats/colibri.h"
#include "formats/gguf_values.h"
#include "formats/mlx.h"

namespace plimsoll::modeling {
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

// Gemma 3 is published so. mlx-lm renames Qwen3.5 so, and as it does it adds the one to the norms, and puts a
// convolution's inputs last.
constexpr std::string_view kMlxTrunk = "language_model.model.";

std::string trunk_of(const Catalogue& catalogue) {
  if (catalogue.container == Container::kGguf) return "";
  // DeepSeek V4's makers put nothing before the layers.
  if (catalogue.find("embed.weight") != nullptr && catalogue.find("norm.weight") != nullptr) return "";
  // Nor does a checkpoint without a head, as embedding models are.
  for (const char* name : {"embed_tokens.weight", "embeddings.word_embeddings.weight"}) {
    if (catalogue.find(name) != nullptr) return "";
  }
  if (catalogue.find("bert.embeddings.word_embeddings.weight") != nullptr) return "bert.";
  if (catalogue.find(fmt::format("{}norm.weight", kMlxTrunk)) != nullptr) return std::string(kMlxTrunk);
  if (catalogue.find("model.llm.norm.weight") != nullptr) return "model.llm.";
  constexpr std::string_view kMultimodal = "model.language_model.";
  const auto is_inside = [&](const TensorInfo& tensor) { return tensor.name.starts_with(kMultimodal); };
  return std::string(std::ranges::any_of(catalogue.tensors, is_inside) ? kMultimodal : "model.");
}

}  // namespace

Tensors::Tensors(const Catalogue& catalogue, Settings& settings, StoredNorms norms, std::span<const Spelling> spellings)
    : catalogue_(catalogue),
      settings_(settings),
      trunk_(trunk_of(catalogue)),
      spellings_(spellings),
      norms_less_one_(!settings.is_gguf() && (norms == StoredNorms::kLessOne ||
                                              (norms == StoredNorms::kLessOneButInMlx && trunk_ != kMlxTrunk))),
      used_(catalogue.tensors.size()) {}

std::string Tensors::spelled(std::string_view name) const {
  for (const auto& [usual, other] : spellings_) {
    if (!settings_.is_gguf() && name.starts_with(usual)) return std::string(other).append(name.substr(usual.size()));
  }
  return std::string(name);
}

std::string Tensors::head_name() const {
  return trunk_ == kMlxTrunk ? "language_model.lm_head.weight"
                             : spelled(settings_.pick({"output.weight", "lm_head.weight"}));
}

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
  if (!has(name) && has(std::string(name) + "_blocks")) return split_mxfp4(std::string(name), rows, columns, stack);
  const TensorInfo* tensor = take(name);
  if (tensor == nullptr) return {};
  if (const TensorInfo* scales = find_colibri_scales(catalogue_, name); scales != nullptr && stack == 1) {
    take(scales->name);
    const Result<StoredMatrix> stored = find_colibri_matrix(catalogue_, name, rows, columns);
    if (stored.ok()) return *stored;
    settings_.keep(stored.error());
    return {};
  }
  if (const std::optional<MlxTensors> parts = find_mlx_tensors(catalogue_, name)) {
    take(parts->scales->name);
    if (parts->minimums != nullptr) take(parts->minimums->name);
    const Result<StoredMatrix> stored = mlx_matrix(*parts, rows, columns, stack);
    if (stored.ok()) return *stored;
    settings_.keep(stored.error());
    return {};
  }
  if (!tensor->type) {
    settings_.refuse("tensor {} has type {}, which is not supported; use a model in {}", name, tensor->type_name,
                     supported_types());
    return {};
  }
  if (!check_shape(*tensor, {columns, rows, stack, 1})) return {};
  StoredMatrix stored{*tensor->type, rows, columns, tensor->file, tensor->offset};
  if (stored.type == WeightType::NVFP4) find_factors(name.substr(0, name.rfind('.')), stack, stored);
  return stored;
}

// The input's scale only serves processors that round the input to four bits too.
void Tensors::find_factors(std::string_view stem, uint32_t stack, StoredMatrix& stored) {
  if (const std::string unused = fmt::format("{}.input_scale", stem); has(unused)) take(unused);
  const std::string name = fmt::format("{}.scale", stem);
  const TensorInfo* factors = has(name) ? take(name) : nullptr;
  if (factors == nullptr || !check_shape(*factors, {stack, 1, 1, 1})) return;
  if (factors->type != WeightType::F32) {
    settings_.refuse("tensor {} has type {}, but must be F32", name, factors->type_name);
    return;
  }
  stored.factor_count = static_cast<uint16_t>(stack);
  stored.scales_file = factors->file;
  stored.scales_offset = factors->offset;
}

StoredMatrix Tensors::split_mxfp4(const std::string& name, uint32_t rows, uint32_t columns, uint32_t stack) {
  constexpr WeightTypeInfo kType = info(WeightType::MXFP4_SPLIT);
  const TensorInfo *blocks = take(name + "_blocks"), *scales = take(name + "_scales");
  if (scales == nullptr) return {};
  if (blocks->type_name != "U8" || scales->type_name != "U8" || columns % kType.block_values != 0) {
    settings_.refuse("tensors {0}_blocks and {0}_scales must be U8, and hold whole blocks of MXFP4", name);
    return {};
  }
  const uint32_t count = columns / kType.block_values;
  if (!check_shape(*blocks, {kType.block_bytes, count, rows, stack})) return {};
  if (!check_shape(*scales, {count, rows, stack, 1})) return {};
  return {kType.type, rows, columns, blocks->file, blocks->offset, kType.block_values, scales->file, scales->offset};
}

bool Tensors::check_shape(const TensorInfo& tensor, const Shape& expected) {
  if (tensor.shape == expected) return true;
  settings_.refuse("tensor {} has shape {}, but the model's settings call for {}", tensor.name,
                   shape_text(tensor.shape, settings_.is_gguf()), shape_text(expected, settings_.is_gguf()));
  return false;
}

StoredMatrix Tensors::floats(std::string_view name, uint32_t rows, uint32_t columns) {
  return require_floats(name, matrix(name, rows, columns));
}

StoredMatrix Tensors::flattened_floats(std::string_view name, const Shape& shape) {
  const TensorInfo* tensor = take(name);
  if (tensor == nullptr || !check_shape(*tensor, shape)) return {};
  if (!tensor->type) {
    settings_.refuse("tensor {} has type {}, but must be floats", name, tensor->type_name);
    return {};
  }
  const auto rows = static_cast<uint32_t>(shape[1] * shape[2] * shape[3]);
  return require_floats(name, {*tensor->type, rows, static_cast<uint32_t>(shape[0]), tensor->file, tensor->offset});
}

StoredMatrix Tensors::norm(std::string_view name, uint32_t length) {
  StoredMatrix stored = vector(name, length);
  stored.addend = norms_less_one_ ? 1 : 0;
  return stored;
}

StoredMatrix Tensors::taps(std::string_view name, uint32_t outputs, uint32_t inputs, uint32_t count) {
  const TensorInfo* found = catalogue_.find(name);
  const bool in_a_checkpoints_shape = found != nullptr && found->shape[2] > 1;
  if (settings_.is_gguf() && !in_a_checkpoints_shape) return floats(name, outputs, inputs * count);
  const bool inputs_last = trunk_ == kMlxTrunk && inputs == 1;
  const StoredMatrix first =
      require_floats(name, inputs_last ? matrix(name, count, 1, outputs) : matrix(name, inputs, count, outputs));
  return {first.type, outputs, inputs * count, first.file, first.offset};
}

std::vector<uint64_t> Tensors::constants(std::string_view gguf_key, std::string_view tensor, uint32_t count) {
  std::vector<uint64_t> values(count);
  const std::string name = settings_.is_gguf() ? settings_.key({gguf_key, ""}) : "tensor " + std::string(tensor);
  FileRange range;
  if (const auto found = catalogue_.metadata.values().find(name); found != catalogue_.metadata.values().end()) {
    const auto* array = std::get_if<LongArray>(&found->second);
    if (array != nullptr && holds_wide_integers(*array)) range = array->elements;
  } else if (const TensorInfo* stored = settings_.is_gguf() ? nullptr : take(tensor)) {
    if (stored->type_name == "I64" && check_shape(*stored, {count, 1, 1, 1})) {
      range = {catalogue_.files[stored->file], stored->offset, stored->size};
    }
  }
  if (range.size != count * sizeof(uint64_t)) {
    settings_.refuse("{} must hold {} integers of 64 bits; convert the model again", name, count);
  } else if (const Result<std::string> bytes = read_range(*catalogue_.source, range); bytes.ok()) {
    std::memcpy(values.data(), bytes->data(), range.size);
  } else {
    settings_.keep(bytes.error());
  }
  return values;
}

std::vector<uint16_t> Tensors::indices(std::string_view name, uint32_t rows, uint32_t columns, uint32_t limit) {
  const TensorInfo* tensor = take(name);
  if (tensor == nullptr || !check_shape(*tensor, {columns, rows, 1, 1}) || !settings_.status().ok()) return {};
  const bool wide = tensor->type_name == "I64";
  if (!wide && tensor->type_name != "I32") {
    settings_.refuse("tensor {} has type {}, but must be I32 or I64", name, tensor->type_name);
    return {};
  }
  std::vector<uint16_t> values(size_t{rows} * columns);
  FileCursor cursor(*catalogue_.source, {catalogue_.files[tensor->file], tensor->offset, tensor->size});
  const auto read_all = [&]<class Stored>(Stored) -> Status {
    for (uint16_t& value : values) {
      TRY_ASSIGN(const Stored stored, cursor.number<Stored>());
      if (stored < 0 || std::cmp_greater_equal(stored, limit)) {
        return bad_model("tensor {} holds {}, but its values must be from 0 to {}", name, stored, limit - 1);
      }
      value = static_cast<uint16_t>(stored);
    }
    return {};
  };
  if (const Status read = wide ? read_all(int64_t{}) : read_all(int32_t{}); !read.ok()) settings_.keep(read.error());
  return values;
}

StoredMatrix Tensors::require_floats(std::string_view name, const StoredMatrix& stored) {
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
  return !unused_name.starts_with(layers_prefix()) || unused_name.ends_with(".rotary_emb.inv_freq");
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

}  // namespace plimsoll::modeling

#include "formats/colibri.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr auto kGroupSizes = std::to_array<uint32_t>({16, 32, 48, 64, 96, 128, 192, 256});

struct Sizes {
  uint64_t code_bytes;
  uint64_t scales;

  bool operator==(const Sizes&) const = default;
};

struct Encoding {
  WeightType type;
  uint32_t group_columns;
};

uint64_t groups_in(uint64_t count, uint64_t group) { return (count + group - 1) / group; }

std::optional<Encoding> supported_encoding(Sizes found, uint64_t rows, uint32_t columns) {
  const auto fits = [&](Encoding each) {
    return found == Sizes{rows * row_bytes(each.type, columns), rows * groups_in(columns, each.group_columns)};
  };
  for (const WeightType type : {WeightType::INT8_ROW, WeightType::INT4_ROW}) {
    if (fits({type, columns})) return Encoding{type, columns};
  }
  for (const uint32_t group : kGroupSizes) {
    if (fits({WeightType::INT4_GROUPED, group})) return Encoding{WeightType::INT4_GROUPED, group};
  }
  return std::nullopt;
}

std::optional<std::string_view> other_encoding(Sizes found, uint64_t rows, uint64_t columns) {
  if (found == Sizes{rows * groups_in(columns, 4), rows}) return "int2-row";
  if (found == Sizes{rows * groups_in(columns, 64) * 24, rows * groups_in(columns, 64)}) return "int3-g64";
  if (found == Sizes{rows * groups_in(columns, 256) * 98, 1}) return "E8 lattice";
  if (found == Sizes{rows * columns, groups_in(rows, 128) * groups_in(columns, 128)}) return "fp8 e4m3";
  return std::nullopt;
}

}  // namespace

Status check_colibri_stamp(std::string_view stamp, const std::string& path) {
  for (const std::string_view encoding : {"fp8-e4m3-b128", "int4-rans256-g0"}) {
    if (stamp.find(encoding) == std::string_view::npos) continue;
    return bad_model("{}: has Colibri's {} encoding, which is not supported; convert the model to int4 or int8", path,
                     encoding);
  }
  return {};
}

bool holds_colibri_tensors(const Catalogue& catalogue) {
  return std::ranges::any_of(catalogue.tensors,
                             [](const TensorInfo& tensor) { return tensor.name.ends_with(kColibriScalesSuffix); });
}

const TensorInfo* find_colibri_scales(const Catalogue& catalogue, std::string_view name) {
  if (catalogue.container != Container::kColibri) return nullptr;
  return catalogue.find(std::string(name).append(kColibriScalesSuffix));
}

Result<StoredMatrix> find_colibri_matrix(const Catalogue& catalogue, std::string_view name, uint32_t rows,
                                         uint32_t columns) {
  CHECK(columns > 0);
  const TensorInfo *codes = catalogue.find(name), *scales = find_colibri_scales(catalogue, name);
  if (codes == nullptr || scales == nullptr) {
    return bad_model("tensor {}{} is missing; the model is incomplete", name, codes ? kColibriScalesSuffix : "");
  }
  if ((codes->type_name != "U8" && codes->type_name != "I8") || scales->type != WeightType::F32) {
    return bad_model("tensor {} has type {} and its scales {}, but a Colibri matrix has U8 and F32", name,
                     codes->type_name, scales->type_name);
  }
  const Sizes found{codes->size, scales->size / sizeof(float)};
  if (const auto encoding = supported_encoding(found, rows, columns)) {
    return StoredMatrix{encoding->type,          rows,         columns,       codes->file, codes->offset,
                        encoding->group_columns, scales->file, scales->offset};
  }
  if (const auto other = other_encoding(found, rows, columns)) {
    return bad_model("tensor {} has Colibri's {} encoding, which is not supported; convert the model to int4 or int8",
                     name, *other);
  }
  return bad_model(
      "tensor {} has {} bytes and {} scales, which fits none of int8-row, int4-row and int4-grouped at the shape "
      "[{}, {}] that the model's settings call for",
      name, found.code_bytes, found.scales, rows, columns);
}

}  // namespace plimsoll

#include "formats/json.h"

#include <simdjson.h>

#include <algorithm>

#include "base/errors.h"
#include "formats/colibri.h"
#include "formats/paths.h"
#include "formats/tensor_table.h"

namespace plimsoll {
namespace {

namespace json = simdjson::ondemand;

constexpr uint64_t kMostIndexBytes = 128 << 20;
constexpr size_t kMostShards = 1 << 14;

Error malformed(const std::string& path, std::string_view key, simdjson::error_code code) {
  const std::string_view cause = simdjson::error_message(code);
  if (key.empty()) return bad_model("{}: malformed JSON ({})", path, cause);
  return bad_model("{}: malformed JSON at {:?} ({})", path, key.substr(0, kMostNameBytes), cause);
}

#define TRY_JSON(path, key, ...)                                                            \
  do {                                                                                      \
    if (const simdjson::error_code code = (__VA_ARGS__)) return malformed(path, key, code); \
  } while (false)

// Calls `use(name, value)` for each member. `key` names the object in errors.
template <class Use>
Status for_each_member(json::object& object, const std::string& path, std::string_view key, Use use) {
  for (auto entry : object) {
    json::field field;
    std::string_view name;
    TRY_JSON(path, key, std::move(entry).get(field));
    TRY_JSON(path, key, field.unescaped_key().get(name));
    TRY(use(name, field.value()));
  }
  return {};
}

// Calls `use(object)` with the top level of `text`, which came from read_range.
template <class Use>
Status with_top_object(const std::string& text, const std::string& path, Use use) {
  json::parser parser;
  json::document document;
  json::object object;
  TRY_JSON(path, "", parser.iterate(text.data(), text.size(), text.capacity()).get(document));
  TRY_JSON(path, "", document.get_object().get(object));
  TRY(use(object));
  if (!document.at_end()) return malformed(path, "", simdjson::TRAILING_CONTENT);
  return {};
}

// Safetensors gives the contiguous dimension last. Any beyond four are folded into the outermost.
simdjson::error_code read_shape(json::value& value, std::array<uint64_t, 4>& shape) {
  json::array array;
  if (const auto code = value.get_array().get(array)) return code;
  shape = {1, 1, 1, 1};
  for (auto element : array) {
    uint64_t extent = 0;
    if (const auto code = element.get(extent)) return code;
    shape = {extent, shape[0], shape[1], (Bytes(shape[2]) * shape[3]).count()};
  }
  return simdjson::SUCCESS;
}

simdjson::error_code read_offsets(json::value& value, std::array<uint64_t, 2>& offsets) {
  json::array array;
  if (const auto code = value.get_array().get(array)) return code;
  size_t count = 0;
  for (auto element : array) {
    if (count == offsets.size()) return simdjson::INDEX_OUT_OF_BOUNDS;
    if (const auto code = element.get(offsets[count++])) return code;
  }
  return count == offsets.size() ? simdjson::SUCCESS : simdjson::INDEX_OUT_OF_BOUNDS;
}

Result<TensorInfo> read_tensor(std::string_view name, json::value& entry, const std::string& path) {
  if (name.size() > kMostNameBytes) return bad_model("{}: a tensor's name is over {} bytes", path, kMostNameBytes);
  json::object object;
  TRY_JSON(path, name, entry.get_object().get(object));
  std::string_view dtype;
  std::optional<std::array<uint64_t, 4>> shape;
  std::optional<std::array<uint64_t, 2>> offsets;
  TRY(for_each_member(object, path, name, [&](std::string_view field, json::value& value) -> Status {
    if (field == "dtype") TRY_JSON(path, name, value.get(dtype));
    if (field == "shape") TRY_JSON(path, name, read_shape(value, shape.emplace()));
    if (field == "data_offsets") TRY_JSON(path, name, read_offsets(value, offsets.emplace()));
    return {};
  }));
  if (!shape || !offsets) return bad_model("{}: tensor {:?} lacks its shape or its data_offsets", path, name);
  const auto type = find_safetensors_type(dtype);
  if (!type) return bad_model("{}: tensor {:?} has the unknown type {:?}", path, name, dtype.substr(0, 32));

  const auto [begin, end] = *offsets;
  TensorInfo tensor{.name = std::string(name), .shape = *shape, .offset = begin};
  TRY(set_type_and_size(tensor, *type, path));
  if (end < begin || end - begin != tensor.size) {
    return bad_model("{}: corrupt: tensor {:?} lies at bytes {} to {}, but its shape and type take {} bytes", path,
                     name, begin, end, tensor.size);
  }
  return tensor;
}

// Anything but Colibri's stamp is only a remark, whatever its form.
Status check_header_metadata(json::value& metadata, const std::string& path) {
  json::object object;
  if (metadata.get_object().get(object) != simdjson::SUCCESS) return {};
  return for_each_member(object, path, "__metadata__", [&](std::string_view key, json::value& value) -> Status {
    std::string_view stamp;
    if (key != kColibriStampKey || value.get(stamp) != simdjson::SUCCESS) return {};
    return check_colibri_stamp(stamp, path);
  });
}

Status add_shard_names(json::value& weight_map, const std::string& path, std::set<std::string, std::less<>>& names) {
  json::object object;
  TRY_JSON(path, "weight_map", weight_map.get_object().get(object));
  return for_each_member(object, path, "weight_map", [&](std::string_view tensor, json::value& value) -> Status {
    std::string_view name;
    TRY_JSON(path, tensor, value.get(name));
    if (name.starts_with("./")) name.remove_prefix(2);
    if (names.contains(name)) return {};
    if (!is_contained_path(name)) {
      return bad_model("{}: names the shard {:?}, which is not inside its folder", path,
                       name.substr(0, kMostNameBytes));
    }
    if (names.size() == kMostShards) return bad_model("{}: names over {} shards", path, kMostShards);
    names.emplace(name);
    return {};
  });
}

}  // namespace

// For each byte, simdjson takes 4 for its index and 5/3 for unescaped strings. The rest is the text itself.
Bytes json_reading_bytes(uint64_t document_bytes) { return Bytes(document_bytes) * 7 + KiB(128); }

Result<std::set<std::string, std::less<>>> read_shard_names(const Source& source, const std::string& index_path) {
  TRY_ASSIGN(const std::string text, read_text_file(source, index_path, kMostIndexBytes));
  std::set<std::string, std::less<>> names;
  TRY(with_top_object(text, index_path, [&](json::object& object) {
    return for_each_member(object, index_path, "", [&](std::string_view key, json::value& value) {
      return key == "weight_map" ? add_shard_names(value, index_path, names) : Status();
    });
  }));
  if (names.empty()) return bad_model("{}: its weight_map is missing or empty", index_path);
  return names;
}

Result<std::vector<TensorInfo>> read_safetensors_header(const Source& source, const FileRange& header) {
  const std::string& path = header.path;
  TRY_ASSIGN(const std::string text, read_range(source, header));
  std::vector<TensorInfo> tensors;
  TRY(with_top_object(text, path, [&](json::object& object) -> Status {
    size_t count = 0;
    TRY_JSON(path, "", object.count_fields().get(count));
    if (count > kMostTensors) return bad_model("{}: has {} tensors; the limit is {}", path, count, kMostTensors);
    tensors.reserve(count);
    return for_each_member(object, path, "", [&](std::string_view name, json::value& value) -> Status {
      if (name == "__metadata__") return check_header_metadata(value, path);
      TRY_ASSIGN(TensorInfo tensor, read_tensor(name, value, path));
      tensors.push_back(std::move(tensor));
      return {};
    });
  }));
  return tensors;
}

}  // namespace plimsoll

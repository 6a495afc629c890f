#include "formats/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "base/errors.h"
#include "formats/gguf_values.h"
#include "formats/heap_use.h"
#include "formats/paths.h"
#include "formats/tensor_table.h"

namespace plimsoll {
namespace {

constexpr uint64_t kMostKeys = 1 << 16;
constexpr Bytes kMostMetadataBytes = MiB(128);
constexpr uint64_t kMostHeaderBytes = 1 << 30;
constexpr uint64_t kLeastTensorEntryBytes = 24;
constexpr int64_t kDefaultAlignment = 32;
constexpr int64_t kMostAlignment = 1 << 30;

struct GgufFile {
  Metadata metadata;
  std::vector<TensorInfo> tensors;
  FileRange data;
};

Status read_signature(FileCursor& cursor) {
  TRY_ASSIGN(const std::string_view start, cursor.take(std::min<uint64_t>(cursor.remaining(), 32)));
  TRY(refuse_lfs_pointer(start, cursor.path()));
  if (start.empty()) return bad_model("{}: the file is empty; download it again", cursor.path());
  if (!start.starts_with("GGUF")) {
    return bad_model("{}: not a GGUF file; a model is a GGUF file or a folder of safetensors", cursor.path());
  }
  cursor.rewind_to(4);
  TRY_ASSIGN(const uint32_t version, cursor.number<uint32_t>());
  if (version == 2 || version == 3) return {};
  if (version == 2 << 24 || version == 3 << 24) return bad_model("{}: big-endian GGUF is not supported", cursor.path());
  return bad_model("{}: GGUF version {} is not supported, only 2 and 3", cursor.path(), version);
}

Result<Metadata> read_metadata(FileCursor& cursor, uint64_t count) {
  if (count > kMostKeys) return bad_model("{}: has {} keys; the limit is {}", cursor.path(), count, kMostKeys);
  Metadata metadata;
  Bytes held;
  for (uint64_t i = 0; i < count; ++i) {
    TRY_ASSIGN(std::string key, read_gguf_string(cursor, kMostNameBytes));
    if (metadata.contains(key)) return bad_model("{}: key {:?} appears twice", cursor.path(), key);
    TRY_ASSIGN(MetadataValue value, read_gguf_value(cursor));
    held += heap_of(key, value);
    if (held > kMostMetadataBytes || cursor.position() > kMostHeaderBytes) {
      return bad_model("{}: the metadata is too large, at key {:?}", cursor.path(), key);
    }
    metadata.set(std::move(key), std::move(value));
  }
  return metadata;
}

Result<uint64_t> alignment_of(const Metadata& metadata, const std::string& path) {
  constexpr std::string_view kKey = "general.alignment";
  const int64_t alignment = metadata.contains(kKey) ? metadata.integer(kKey).value_or(0) : kDefaultAlignment;
  if (alignment <= 0 || alignment > kMostAlignment || !std::has_single_bit(static_cast<uint64_t>(alignment))) {
    return bad_model("{}: {} is not a power of two up to {}", path, kKey, kMostAlignment);
  }
  return static_cast<uint64_t>(alignment);
}

Result<TensorInfo> read_tensor(FileCursor& cursor, uint64_t alignment) {
  const std::string& path = cursor.path();
  TensorInfo tensor{.shape = {1, 1, 1, 1}};
  TRY_ASSIGN(tensor.name, read_gguf_string(cursor, kMostNameBytes));
  TRY_ASSIGN(const uint32_t rank, cursor.number<uint32_t>());
  if (rank > tensor.shape.size()) {
    return bad_model("{}: tensor {:?} has {} dimensions; GGUF allows 4", path, tensor.name, rank);
  }
  for (uint64_t& extent : std::span(tensor.shape).first(rank)) {
    TRY_ASSIGN(extent, cursor.number<uint64_t>());
  }
  TRY_ASSIGN(const uint32_t code, cursor.number<uint32_t>());
  TRY_ASSIGN(tensor.offset, cursor.number<uint64_t>());

  const auto type = find_gguf_type(code);
  if (!type) return bad_model("{}: tensor {:?} has the unknown type {}", path, tensor.name, code);
  if (tensor.shape[0] % type->block_values != 0) {
    return bad_model("{}: tensor {:?} has rows of {}, but {} needs a multiple of {}", path, tensor.name,
                     tensor.shape[0], type->name, type->block_values);
  }
  if (tensor.offset % alignment != 0) {
    return bad_model("{}: corrupt: tensor {:?} is not aligned to {} bytes", path, tensor.name, alignment);
  }
  TRY(set_type_and_size(tensor, *type, path));
  return tensor;
}

Result<GgufFile> read_file(const Source& source, const std::string& path) {
  TRY_ASSIGN(const uint64_t size, source.size(path));
  FileCursor cursor(source, {path, 0, size});
  TRY(read_signature(cursor));
  TRY_ASSIGN(const uint64_t tensor_count, cursor.number<uint64_t>());
  TRY_ASSIGN(const uint64_t key_count, cursor.number<uint64_t>());
  if (tensor_count > kMostTensors) {
    return bad_model("{}: has {} tensors; the limit is {}", path, tensor_count, kMostTensors);
  }

  GgufFile file;
  TRY_ASSIGN(file.metadata, read_metadata(cursor, key_count));
  TRY_ASSIGN(const uint64_t alignment, alignment_of(file.metadata, path));
  if (tensor_count * kLeastTensorEntryBytes > cursor.remaining()) return cursor.truncated();
  file.tensors.reserve(tensor_count);
  for (uint64_t i = 0; i < tensor_count; ++i) {
    TRY_ASSIGN(TensorInfo tensor, read_tensor(cursor, alignment));
    file.tensors.push_back(std::move(tensor));
  }
  // A file without tensors may lack the padding.
  const uint64_t data_offset = std::min(Bytes(cursor.position()).rounded_up(alignment).count(), size);
  file.data = {path, data_offset, size - data_offset};
  return file;
}

int64_t part_count(const GgufFile& file) { return file.metadata.integer("split.count").value_or(1); }

Status check_is_part(const GgufFile& file, uint32_t number, uint32_t count) {
  const int64_t index = file.metadata.integer("split.no").value_or(0);
  if (index == number - 1 && part_count(file) == count) return {};
  return bad_model("{}: should be part {} of {}, but its header says part {} of {}", file.data.path, number, count,
                   static_cast<uint64_t>(index) + 1, part_count(file));
}

Result<GgufFile> read_part(const Source& source, const PartName& name, uint32_t number) {
  const std::string path = name.sibling(number);
  if (const auto size = source.size(path); !size.ok() && size.error().kind == ErrorKind::kBadModel) {
    return bad_model("part {} of {} is missing: {}", number, name.count, size.error().message);
  }
  return read_file(source, path);
}

// `named` is the part that the user pointed at, already read.
Status read_parts(GgufFile named, Catalogue& catalogue, TensorTable& table) {
  const auto name = PartName::parse(named.data.path);
  if (!name) {
    return bad_model("{}: one of {} parts, but the others cannot be found from its name; name them like {}",
                     named.data.path, part_count(named), "model-00001-of-00002.gguf");
  }
  Bytes largest_discarded;
  const auto add = [&](GgufFile& part, uint32_t number) -> Status {
    TRY(check_is_part(part, number, name->count));
    if (number == 1) {
      catalogue.metadata = std::move(part.metadata);
    } else {
      largest_discarded = std::max(largest_discarded, heap_of(part.metadata));
    }
    return table.add_file(part.data, std::move(part.tensors));
  };
  for (uint32_t number = 1; number <= name->count; ++number) {
    if (number == name->number) {
      TRY(add(named, number));
    } else {
      TRY_ASSIGN(GgufFile part, read_part(*catalogue.source, *name, number));
      TRY(add(part, number));
    }
  }
  catalogue.reading_bytes += largest_discarded * 2;

  const auto expected = catalogue.metadata.integer("split.tensors.count");
  if (!expected || static_cast<uint64_t>(*expected) == table.count()) return {};
  return bad_model("{}: the parts hold {} tensors, but should hold {}; they are not parts of one model",
                   name->sibling(1), table.count(), *expected);
}

std::string lowercase_name(std::string_view path) {
  std::string name(file_name(path));
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return name;
}

// As in "q4_k_m" or "iq2xxs".
bool names_a_quantization(std::string_view name) {
  return std::ranges::adjacent_find(name, [](char a, char b) { return a == 'q' && b >= '1' && b <= '8'; }) !=
         name.end();
}

// Vision projectors and importance matrices are GGUF files too. NAME-Q4_K-imatrix.gguf is a model made with one.
bool is_accessory_name(std::string_view path) {
  const std::string name = lowercase_name(path);
  if (name.find("mmproj") != std::string::npos || name.starts_with("imatrix")) return true;
  return name.ends_with(".imatrix.gguf") || (name.ends_with("imatrix.gguf") && !names_a_quantization(name));
}

}  // namespace

// Only the start counts: NAME-MTP-Q8_0.gguf is a whole model with its draft layer.
bool is_draft_name(std::string_view path) {
  constexpr auto kPrefixes = std::to_array<std::string_view>({"mtp-", "eagle3-", "dflash-", "dspark-"});
  const std::string name = lowercase_name(path);
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

std::vector<std::string> gguf_models(std::span<const std::string> names) {
  std::set<std::string> models;
  for (const std::string& path : names) {
    const std::string_view name = file_name(path);
    if (!name.ends_with(".gguf") || name.starts_with('.') || is_accessory_name(name) || is_draft_name(name)) continue;
    const auto part = PartName::parse(path);
    models.insert(part ? part->sibling(1) : path);
  }
  return {models.begin(), models.end()};
}

Status read_gguf(const std::string& path, Catalogue& catalogue) {
  TRY_ASSIGN(GgufFile file, read_file(*catalogue.source, path));
  TensorTable table;
  if (part_count(file) > 1) {
    TRY(read_parts(std::move(file), catalogue, table));
  } else {
    catalogue.metadata = std::move(file.metadata);
    TRY(table.add_file(file.data, std::move(file.tensors)));
  }
  TRY(std::move(table).move_into(catalogue));
  catalogue.container = Container::kGguf;
  catalogue.path = catalogue.files.front();
  catalogue.reading_bytes += heap_block(FileCursor::kMostBufferBytes);
  return {};
}

}  // namespace plimsoll

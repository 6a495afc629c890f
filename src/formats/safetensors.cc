#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "base/errors.h"
#include "formats/colibri.h"
#include "formats/json.h"
#include "formats/json_flattener.h"
#include "formats/paths.h"
#include "formats/sentence_modules.h"
#include "formats/tensor_table.h"

namespace plimsoll {
namespace {

constexpr std::string_view kSingleFileName = "model.safetensors";
constexpr std::string_view kColibriShardPrefix = "out-";
constexpr uint64_t kMostHeaderBytes = 100'000'000;  // the format's own limit

bool lists(std::span<const std::string> names, std::string_view name) {
  return std::ranges::binary_search(names, name);
}

// Mistral ships a second copy of the weights under other tensor names, as "consolidated".
bool is_shard(std::string_view name) {
  return name.ends_with(".safetensors") && !name.starts_with('.') && !name.starts_with("consolidated") &&
         !name.starts_with("adapter_");
}

// Without an index, numbered shards tell how many there should be.
std::vector<std::string> shards_by_name(std::span<const std::string> names) {
  std::set<std::string> numbered, first_parts;
  std::vector<std::string> others;
  for (const std::string& name : names) {
    if (!is_shard(name)) continue;
    const auto part = PartName::parse(name);
    if (!part) {
      others.push_back(name);
    } else if (numbered.insert(name).second && first_parts.insert(part->sibling(1)).second) {
      for (uint32_t number = 1; number <= part->count; ++number) {
        const auto sibling = numbered.insert(part->sibling(number)).first;
        if (!lists(names, *sibling)) break;
      }
    }
  }
  return numbered.empty() ? others : std::vector(numbered.begin(), numbered.end());
}

Result<FileRange> locate_header(const Source& source, const std::string& path, uint64_t file_size) {
  std::array<char, 32> start{};
  uint64_t length = 0;
  if (file_size < sizeof(length)) return bad_model("{}: truncated: has {} bytes; download it again", path, file_size);
  const auto present = std::span(start).first(std::min<uint64_t>(file_size, start.size()));
  TRY(source.read(path, 0, std::as_writable_bytes(present)));
  TRY(refuse_lfs_pointer({present.data(), present.size()}, path));
  std::memcpy(&length, start.data(), sizeof(length));
  if (length > kMostHeaderBytes)
    return bad_model("{}: not a safetensors file: its header would be {}", path, Bytes(length));
  if (length > file_size - sizeof(length)) {
    return bad_model("{}: truncated: the header takes {} bytes, but the file has {}; download it again", path, length,
                     file_size);
  }
  return FileRange{path, sizeof(length), length};
}

// Gives the heap that parsing took.
Result<Bytes> add_shard(const Source& source, const std::string& path, TensorTable& table) {
  const auto size = source.size(path);
  if (!size.ok() && size.error().kind == ErrorKind::kBadModel) {
    return bad_model("a weight file is missing: {}", size.error().message);
  }
  TRY(size);
  TRY_ASSIGN(const FileRange header, locate_header(source, path, *size));
  TRY_ASSIGN(std::vector<TensorInfo> tensors, read_safetensors_header(source, header));
  const uint64_t data_offset = header.offset + header.size;
  TRY(table.add_file({path, data_offset, *size - data_offset}, std::move(tensors)));
  return json_reading_bytes(header.size);
}

// Gives the heap that parsing took.
Result<Bytes> add_settings(const std::string& path, const std::string& prefix, Catalogue& catalogue) {
  return flatten_json(*catalogue.source, path, catalogue.metadata, {.prefix = prefix});
}

bool needs_index(std::span<const std::string> names) {
  return !lists(names, kSingleFileName) && lists(names, kSafetensorsIndexName);
}

}  // namespace

bool has_safetensors_weights(std::span<const std::string> names) {
  return needs_index(names) || std::ranges::any_of(names, is_shard);
}

Result<std::vector<std::string>> safetensors_shards(const Source& source, const std::string& folder,
                                                    std::span<const std::string> names) {
  if (lists(names, kSingleFileName)) return std::vector{std::string(kSingleFileName)};
  if (!needs_index(names)) return shards_by_name(names);
  TRY_ASSIGN(const auto indexed, read_shard_names(source, join_path(folder, kSafetensorsIndexName)));
  return std::vector(indexed.begin(), indexed.end());
}

Result<std::vector<std::string>> listing_for_named(const std::string& folder, std::vector<std::string> names,
                                                   std::string_view named, Catalogue& catalogue) {
  bool indexed = named == kSafetensorsIndexName;
  if (!indexed && named != kSingleFileName && lists(names, kSafetensorsIndexName)) {
    const std::string index = join_path(folder, kSafetensorsIndexName);
    TRY_ASSIGN(const uint64_t size, catalogue.source->size(index));
    TRY_ASSIGN(const auto shards, read_shard_names(*catalogue.source, index));
    indexed = std::ranges::find(shards, named) != shards.end();
    if (!indexed) catalogue.reading_bytes += json_reading_bytes(size);  // else it is counted when it is read again
  }
  if (indexed) {
    std::erase(names, kSingleFileName);
    return names;
  }
  const auto model_of = [](std::string_view name) {
    if (const auto part = PartName::parse(name)) return part->sibling(1);
    return std::string(name.starts_with(kColibriShardPrefix) ? kColibriShardPrefix : name);
  };
  std::erase_if(names, [&, wanted = model_of(named)](const std::string& name) {
    return name == kSafetensorsIndexName || (name.ends_with(".safetensors") && model_of(name) != wanted);
  });
  return names;
}

Status read_safetensors(const std::string& folder, std::span<const std::string> names, Catalogue& catalogue) {
  const Source& source = *catalogue.source;
  TRY_ASSIGN(Bytes parsing, add_settings(join_path(folder, kConfigName), "", catalogue));
  if (lists(names, kGenerationConfigName)) {
    TRY_ASSIGN(const Bytes taken, add_settings(join_path(folder, kGenerationConfigName), "generation.", catalogue));
    parsing = std::max(parsing, taken);
  }
  TRY_ASSIGN(const bool pools, lists(names, kModulesName) ? lists_pooling(source, folder) : Result<bool>(false));
  for (const auto& [name, prefix] : {std::pair{kPoolingConfigName, "pooling."}, {kSentenceConfigName, "sentence."}}) {
    if (!pools || (name == kSentenceConfigName && !lists(names, name))) continue;
    TRY_ASSIGN(const Bytes taken, add_settings(join_path(folder, name), prefix, catalogue));
    parsing = std::max(parsing, taken);
  }
  if (needs_index(names)) {
    TRY_ASSIGN(const uint64_t size, source.size(join_path(folder, kSafetensorsIndexName)));
    parsing = std::max(parsing, json_reading_bytes(size));
  }
  TRY_ASSIGN(const std::vector<std::string> shards, safetensors_shards(source, folder, names));
  TensorTable table;
  for (const std::string& shard : shards) {
    TRY_ASSIGN(const Bytes taken, add_shard(source, join_path(folder, shard), table));
    parsing = std::max(parsing, taken);
  }
  catalogue.path = folder;
  catalogue.reading_bytes += parsing;
  TRY(std::move(table).move_into(catalogue));
  catalogue.container = holds_colibri_tensors(catalogue) ? Container::kColibri : Container::kSafetensors;
  return {};
}

}  // namespace plimsoll

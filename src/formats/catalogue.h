// What a model's headers say, in one form for every container. No weight is read.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/metadata.h"
#include "formats/source.h"
#include "formats/weight_type.h"
#include "plimsoll/bytes.h"

namespace plimsoll {

enum class Container : uint8_t { kGguf, kSafetensors, kColibri };

struct TensorInfo {
  std::string name;
  std::optional<WeightType> type;  // nothing if the kernels lack it; whoever needs the tensor refuses it
  std::string_view type_name;      // as the format spells it, for that refusal; static storage
  std::array<uint64_t, 4> shape;   // the contiguous dimension first, in both containers; padded with ones
  uint32_t file;                   // index into Catalogue::files
  uint64_t offset;                 // from the start of the file
  uint64_t size;                   // checked against the shape and against the length of the file
};

struct Catalogue {
  Container container = Container::kGguf;
  std::shared_ptr<const Source> source;
  std::string path;                // the folder, or the first GGUF part
  std::vector<std::string> files;  // the files that hold tensors, or could
  // GGUF keys; or config.json, with generation_config.json under "generation.", and an embedding model's files under
  // "pooling." and "sentence."
  Metadata metadata;
  std::vector<TensorInfo> tensors;  // sorted by name, each name once; none in a vocabulary-only GGUF
  Bytes reading_bytes;              // the most heap that reading took besides what is kept here
  // Those of a draft layer that lies beside the model. Nothing that is stored depends on them.
  std::vector<std::string> draft_files;

  std::vector<std::string> all_files() const;
  const TensorInfo* find(std::string_view name) const;
  // An upper bound on the heap that this catalogue holds, and that reading it took.
  Bytes heap_bytes() const;
};

// `path` is a GGUF or safetensors file (any part of a split one), a safetensors or Colibri folder, or a folder with one
// GGUF model.
Result<Catalogue> read_catalogue(std::shared_ptr<const Source> source, const std::string& path);

// The mtp-NAME.gguf in a GGUF model's folder whose NAME starts most like the model's.
std::optional<std::string> find_draft_beside(const Catalogue& model);
// Its files are numbered after the model's.
Result<Catalogue> read_draft_beside(const Catalogue& model, const std::string& path);

}  // namespace plimsoll

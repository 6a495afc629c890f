// Reads a JSON file into flat keys, a chunk at a time: a parsed tree of a large one would take ten times its size.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/metadata.h"
#include "plimsoll/bytes.h"

namespace plimsoll {

// Takes the parts of a file that are too large to keep as keys, such as a vocabulary.
class JsonSubtreeReader {
 public:
  virtual ~JsonSubtreeReader() = default;

  // Asked of each object and array. If so, all from its open() to its close() comes here.
  virtual bool takes(std::string_view key) = 0;
  virtual Status open(bool is_array) = 0;
  virtual Status close() = 0;
  virtual Status key(std::string_view name) = 0;
  virtual Status text(std::string_view value) = 0;
  // Any value but a string. Null is nothing.
  virtual Status scalar(const std::optional<MetadataValue>& value) = 0;
};

struct FlattenOptions {
  std::string_view prefix;  // for each key
  Bytes most_file_bytes = MiB(16);
  JsonSubtreeReader* subtrees = nullptr;
};

// Adds a file whose top level is an object to `metadata`. Gives the most heap that this took besides what it added.
Result<Bytes> flatten_json(const Source& source, const std::string& path, Metadata& metadata,
                           const FlattenOptions& options = {});

}  // namespace plimsoll

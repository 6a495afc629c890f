// The checks that the tensors of every container pass on their way into a catalogue.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/catalogue.h"
#include "formats/stored_types.h"

namespace plimsoll {

inline constexpr uint64_t kMostTensors = 1 << 20;
inline constexpr uint64_t kMostNameBytes = 1024;

// Sets the type, and the size that follows from it and the shape.
Status set_type_and_size(TensorInfo& tensor, const StoredType& type, const std::string& path);

class TensorTable {
 public:
  // The tensors' offsets count from the start of `data`, which runs to the end of their file.
  Status add_file(const FileRange& data, std::vector<TensorInfo> tensors);
  uint64_t count() const { return count_; }
  // Fills in the catalogue's files and tensors, and adds to its reading_bytes.
  Status move_into(Catalogue& catalogue) &&;

 private:
  std::vector<std::string> paths_;
  std::vector<std::vector<TensorInfo>> tensors_by_file_;
  uint64_t count_ = 0;
};

}  // namespace plimsoll

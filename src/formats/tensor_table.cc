#include "formats/tensor_table.h"

#include <algorithm>
#include <iterator>

#include "base/errors.h"
#include "formats/heap_use.h"

namespace plimsoll {

Status set_type_and_size(TensorInfo& tensor, const StoredType& type, const std::string& path) {
  Bytes values(1);
  for (const uint64_t extent : tensor.shape) values = values * extent;
  const Bytes size = Bytes(values.count() / type.block_values) * type.block_bytes;
  if (values.overflowed() || size.overflowed()) {
    return bad_model("{}: tensor {:?} has an impossibly large shape", path, tensor.name);
  }
  tensor.type = type.weight_type;
  tensor.type_name = type.name;
  tensor.size = size.count();
  return {};
}

Status TensorTable::add_file(const FileRange& data, std::vector<TensorInfo> tensors) {
  count_ += tensors.size();
  if (count_ > kMostTensors) return bad_model("{}: the model has over {} tensors", data.path, kMostTensors);
  std::ranges::sort(tensors, {}, &TensorInfo::offset);
  const uint64_t file_size = data.offset + data.size;
  const TensorInfo* previous = nullptr;
  for (TensorInfo& tensor : tensors) {
    const Bytes end = Bytes(data.offset) + Bytes(tensor.offset) + Bytes(tensor.size);
    if (end > Bytes(file_size)) {
      return bad_model("{}: truncated: tensor {:?} ends at byte {}, but the file has {}; download it again", data.path,
                       tensor.name, end.count(), file_size);
    }
    tensor.file = static_cast<uint32_t>(paths_.size());
    tensor.offset += data.offset;
    if (tensor.size == 0) continue;
    if (previous != nullptr && previous->offset + previous->size > tensor.offset) {
      return bad_model("{}: corrupt: tensors {:?} and {:?} overlap", data.path, previous->name, tensor.name);
    }
    previous = &tensor;
  }
  paths_.push_back(data.path);
  tensors_by_file_.push_back(std::move(tensors));
  return {};
}

Status TensorTable::move_into(Catalogue& catalogue) && {
  catalogue.tensors.reserve(count_);
  for (std::vector<TensorInfo>& tensors : tensors_by_file_) {
    catalogue.reading_bytes += heap_block(tensors.capacity() * sizeof(TensorInfo));
    std::ranges::move(tensors, std::back_inserter(catalogue.tensors));
    tensors = std::vector<TensorInfo>();
  }
  // The readers' lists of file names, and this table's own.
  for (const std::string& path : paths_) catalogue.reading_bytes += heap_of_path(path);
  catalogue.files = std::move(paths_);

  std::ranges::sort(catalogue.tensors, {}, &TensorInfo::name);
  const auto twin = std::ranges::adjacent_find(catalogue.tensors, {}, &TensorInfo::name);
  if (twin == catalogue.tensors.end()) return {};
  const auto [first, second] = std::minmax(twin->file, std::next(twin)->file);
  if (first == second) return bad_model("{}: tensor {:?} appears twice", catalogue.files[first], twin->name);
  return bad_model("tensor {:?} is in both {} and {}; they are not parts of one model", twin->name,
                   catalogue.files[first], catalogue.files[second]);
}

}  // namespace plimsoll

// Checked finding of a model's tensors. Refusals go to the Settings, and the matrix returned is then not present().
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/stored_matrix.h"
#include "model/reader/settings.h"

namespace plimsoll::modeling {

// How a checkpoint holds its norms' gains. A GGUF always holds them whole.
enum class StoredNorms : uint8_t { kWhole, kLessOne, kLessOneButInMlx };

class Tensors {
 public:
  Tensors(const Catalogue& catalogue, Settings& settings, StoredNorms norms = StoredNorms::kWhole,
          std::span<const Spelling> spellings = {});

  // The full name of a tensor of the language model, which a multimodal checkpoint keeps one level down.
  std::string in_trunk(Name name) const { return trunk_ + spelled(settings_.pick(name)); }
  // As this family's checkpoints have it.
  std::string spelled(std::string_view name) const;
  std::string layers_prefix() const { return in_trunk({"blk.", "layers."}); }
  std::string head_name() const;
  bool has(std::string_view name) const { return catalogue_.find(name) != nullptr; }
  // For the sizes that only a tensor's shape gives.
  uint32_t rows_of(std::string_view name, uint32_t most);

  // With a `stack`, that many matrices lie one after another, and the first is returned.
  StoredMatrix matrix(std::string_view name, uint32_t rows, uint32_t columns, uint32_t stack = 1);
  // Always of a float type, so it can be cut anywhere.
  StoredMatrix vector(std::string_view name, uint32_t length) { return floats(name, 1, length); }
  StoredMatrix floats(std::string_view name, uint32_t rows, uint32_t columns);
  // One of any shape, contiguous dimension first, as a single matrix.
  StoredMatrix flattened_floats(std::string_view name, const std::array<uint64_t, 4>& shape);
  // An RMS norm's gains.
  StoredMatrix norm(std::string_view name, uint32_t length);
  // A convolution's weights, as a row for each output that holds each input's taps in turn.
  StoredMatrix taps(std::string_view name, uint32_t outputs, uint32_t inputs, uint32_t count);
  // Exact integers of 64 bits, which a checkpoint keeps in a tensor and a GGUF under a key. Zeros if they are refused.
  std::vector<uint64_t> constants(std::string_view gguf_key, std::string_view tensor, uint32_t count);
  // A table of integers that are each below `limit`, at most 65536. Empty if it is refused.
  std::vector<uint16_t> indices(std::string_view name, uint32_t rows, uint32_t columns, uint32_t limit);

  // Lets the tensors whose names start so go unused.
  void skip(std::string_view prefix);
  // A tensor that nothing asked for is a bias, a scale or a whole layer that the answer would lack.
  void refuse_unused();

 private:
  const TensorInfo* take(std::string_view name);
  StoredMatrix split_mxfp4(const std::string& name, uint32_t rows, uint32_t columns, uint32_t stack);
  void find_factors(std::string_view stem, uint32_t stack, StoredMatrix& stored);
  StoredMatrix require_floats(std::string_view name, const StoredMatrix& stored);
  bool check_shape(const TensorInfo& tensor, const std::array<uint64_t, 4>& expected);
  bool is_harmless(std::string_view unused_name) const;

  const Catalogue& catalogue_;
  Settings& settings_;
  std::string trunk_;
  std::span<const Spelling> spellings_;
  bool norms_less_one_;
  std::vector<bool> used_;
};

}  // namespace plimsoll::modeling

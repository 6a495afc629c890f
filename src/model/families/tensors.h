// Checked finding of a model's tensors. Refusals go to the Settings, and the matrix returned is then not present().
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/stored_matrix.h"
#include "model/families/settings.h"

namespace plimsoll::families {

inline constexpr Name kLayerPrefix{"blk.", "model.layers."};

class Tensors {
 public:
  Tensors(const Catalogue& catalogue, Settings& settings);

  bool has(std::string_view name) const { return catalogue_.find(name) != nullptr; }
  // For the sizes that only a tensor's shape gives.
  uint32_t rows_of(std::string_view name, uint32_t most);

  // With a `stack`, that many matrices lie one after another, and the first is returned.
  StoredMatrix matrix(std::string_view name, uint32_t rows, uint32_t columns, uint32_t stack = 1);
  // Always of a float type, so it can be cut anywhere.
  StoredMatrix vector(std::string_view name, uint32_t length);

  // Lets the tensors whose names start so go unused.
  void skip(std::string_view prefix);
  // A tensor that nothing asked for is a bias, a scale or a whole layer that the answer would lack.
  void refuse_unused();

 private:
  const TensorInfo* take(std::string_view name);
  bool is_harmless(std::string_view unused_name) const;

  const Catalogue& catalogue_;
  Settings& settings_;
  std::vector<bool> used_;
};

}  // namespace plimsoll::families

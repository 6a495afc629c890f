#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "model/reader/settings.h"
#include "model/reader/tensors.h"

namespace plimsoll::modeling {

inline constexpr Name kLayers{"block_count", "num_hidden_layers"};

// The layer that is being read.
struct Layer {
  Settings& settings;
  Tensors& tensors;
  uint32_t index;
  uint32_t width;
  std::string stem = tensors.layers_prefix() + std::to_string(index) + ".";

  // The full names of its tensors.
  std::string path(std::string_view name) const { return stem + tensors.spelled(name); }
  std::string weight(Name name) const { return path(settings.pick(name)) + ".weight"; }
  std::string bias(Name name) const { return path(settings.pick(name)) + ".bias"; }

  struct Part {
    Name name;
    uint32_t rows;
  };
  // Two matrices for one input, which some files keep as one.
  std::pair<StoredMatrix, StoredMatrix> read_pair(Part first, Part second, Name joined, uint32_t columns) const;
};

// Whether layer_types calls the layer `marked` and not one of the `others`; without that list, `by_default`.
bool is_layer_marked(const Layer& layer, std::string_view marked, std::initializer_list<std::string_view> others,
                     bool by_default);

enum class FullLayer : uint8_t { kFirst, kLast };

// Whether its attention has a window. Where the settings do not say, all have one but one of every `period`.
bool is_sliding(const Layer& layer, uint32_t period, FullLayer full = FullLayer::kLast);

}  // namespace plimsoll::modeling

#include "model/reader/layer.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace plimsoll::modeling {

std::pair<StoredMatrix, StoredMatrix> Layer::read_pair(Part first, Part second, Name joined, uint32_t columns) const {
  if (!tensors.has(weight(joined)) && !settings.pick(first.name).empty()) {
    return {tensors.matrix(weight(first.name), first.rows, columns),
            tensors.matrix(weight(second.name), second.rows, columns)};
  }
  const StoredMatrix both = tensors.matrix(weight(joined), first.rows + second.rows, columns);
  return {both.slice(0, first.rows), both.slice(first.rows, second.rows)};
}

bool is_layer_marked(const Layer& layer, std::string_view marked, std::initializer_list<std::string_view> others,
                     bool by_default) {
  constexpr Name kKinds{"", "layer_types"};
  if (!layer.settings.has(kKinds)) return by_default;
  const StringList kinds = layer.settings.strings(kKinds);
  if (layer.index >= kinds.size()) {
    layer.settings.refuse("{} has {} entries, which is fewer than the layers", layer.settings.key(kKinds),
                          kinds.size());
    return by_default;
  }
  const std::string_view kind = kinds[layer.index];
  if (kind != marked && std::ranges::count(others, kind) == 0) {
    layer.settings.refuse("{} has \"{}\", but this family's layers are {} or {}", layer.settings.key(kKinds),
                          printable(kind), marked, fmt::join(others.begin(), others.end(), " or "));
  }
  return kind == marked;
}

bool is_sliding(const Layer& layer, uint32_t period, FullLayer full) {
  constexpr Name kPattern{"attention.sliding_window_pattern", "sliding_window_pattern"};
  const std::vector<double> pattern = layer.settings.numbers(kPattern);
  if (pattern.size() > 1 && layer.index < pattern.size()) return pattern[layer.index] != 0;
  const bool by_period =
      (layer.index + (full == FullLayer::kLast ? 1 : 0)) % layer.settings.count_or(kPattern, kMostLayers, period) != 0;
  return is_layer_marked(layer, "sliding_attention", {"full_attention"}, by_period);
}

}  // namespace plimsoll::modeling

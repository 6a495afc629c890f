#include "model/families/feed_forward.h"

#include <algorithm>
#include <string>
#include <vector>

namespace plimsoll::families {
namespace {

constexpr MlpNames kGgufDense{"ffn_gate.weight", "ffn_up.weight", "ffn_down.weight"};
constexpr MlpNames kCheckpointDense{"mlp.gate_proj.weight", "mlp.up_proj.weight", "mlp.down_proj.weight"};

constexpr auto kGgufExpertLayouts = std::to_array<ExpertLayout>({
    {"ffn_gate_inp.weight", {"ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_down_exps.weight"}},
    {"ffn_gate_inp.weight", {"ffn_gate_up_exps.weight", "", "ffn_down_exps.weight"}},
    {"ffn_gate_inp.weight", {"ffn_gate.#.weight", "ffn_up.#.weight", "ffn_down.#.weight"}},  // early Mixtral files
});

void refuse_other_activations(Settings& settings) {
  constexpr Name kActivation{"hidden_activation", "hidden_act"};
  const std::string_view activation = settings.text_or(kActivation, "silu");
  if (activation != "silu" && activation != "swish") {
    settings.refuse("{} is \"{}\", but only silu is supported", settings.key(kActivation), printable(activation));
  }
}

std::vector<StoredMlp> read_stack(const Layer& layer, const MlpNames& names, uint32_t inner_width, uint32_t count) {
  refuse_other_activations(layer.settings);
  const bool fused = names.up.empty();
  const uint32_t stride = fused ? 2 * inner_width : inner_width;
  const StoredMatrix gate = layer.tensors.matrix(layer.path(names.gate), stride, layer.width, count);
  const StoredMatrix up = fused ? gate.slice(inner_width, inner_width)
                                : layer.tensors.matrix(layer.path(names.up), inner_width, layer.width, count);
  const StoredMatrix down = layer.tensors.matrix(layer.path(names.down), layer.width, inner_width, count);
  std::vector<StoredMlp> stack;
  stack.reserve(count);
  for (uint64_t i = 0; i < count; ++i) {
    stack.push_back({gate.slice(i * stride, inner_width), up.slice(i * stride, inner_width),
                     down.slice(i * layer.width, layer.width)});
  }
  return stack;
}

std::string numbered(std::string_view pattern, uint32_t expert) {
  std::string name(pattern);
  if (const size_t mark = name.find('#'); mark != std::string::npos) name.replace(mark, 1, std::to_string(expert));
  return name;
}

std::vector<StoredMlp> read_one_by_one(const Layer& layer, const MlpNames& names, uint32_t inner_width,
                                       uint32_t count) {
  std::vector<StoredMlp> experts;
  experts.reserve(count);
  for (uint32_t i = 0; i < count && layer.settings.status().ok(); ++i) {
    experts.push_back(
        read_mlp(layer, {numbered(names.gate, i), numbered(names.up, i), numbered(names.down, i)}, inner_width));
    const auto require_type_of_first = [&](StoredMatrix StoredMlp::* matrix, std::string_view name) {
      const WeightType type = (experts.back().*matrix).type;
      const WeightType first = (experts.front().*matrix).type;
      if ((experts.back().*matrix).group_columns != (experts.front().*matrix).group_columns && type == first) {
        layer.settings.refuse("tensor {} has other groups than the first expert's, but a layer's experts must be alike",
                              layer.path(numbered(name, i)));
      }
      if (type == first) return;
      layer.settings.refuse("tensor {} has type {} and the first expert's has {}, but a layer's experts must be alike",
                            layer.path(numbered(name, i)), info(type).name, info(first).name);
    };
    require_type_of_first(&StoredMlp::gate, names.gate);
    require_type_of_first(&StoredMlp::up, names.up);
    require_type_of_first(&StoredMlp::down, names.down);
  }
  return experts;
}

// The best match rather than a full one, so that a missing tensor is refused under the name that it should have had.
const ExpertLayout& closest_layout(const Layer& layer, std::span<const ExpertLayout> layouts) {
  return *std::ranges::max_element(layouts, {}, [&](const ExpertLayout& layout) {
    const std::array names{layout.router, layout.experts.gate, layout.experts.up, layout.experts.down};
    return std::ranges::count_if(
        names, [&](std::string_view name) { return layer.tensors.has(layer.path(numbered(name, 0))); });
  });
}

uint32_t read_expert_count(Settings& settings) {
  for (const Name spelling : {Name{"", "num_local_experts"}, Name{"", "n_routed_experts"}}) {
    if (settings.has(spelling)) return settings.count(spelling, kMostExperts);
  }
  return settings.count({"expert_count", "num_experts"}, kMostExperts);
}

void refuse_other_routing(Settings& settings, bool renormalizes) {
  if (constexpr Name kNorm{"expert_weights_norm", ""}; settings.flag_or(kNorm, renormalizes) != renormalizes) {
    settings.refuse("{} is {}, which is not supported in this family", settings.key(kNorm), !renormalizes);
  }
  settings.require_neutral({"expert_gating_func", ""}, 1, "a router other than softmax");
  settings.require_neutral({"expert_weights_scale", ""}, 1, "scaling the experts' weights");
  settings.require_neutral({"expert_group_count", ""}, 1, "routing by groups");
}

}  // namespace

StoredMlp read_mlp(const Layer& layer, const MlpNames& names, uint32_t inner_width) {
  return read_stack(layer, names, inner_width, 1).front();
}

DenseSpec read_dense(const Layer& layer) {
  return {read_mlp(layer, layer.settings.is_gguf() ? kGgufDense : kCheckpointDense,
                   layer.settings.count(kFeedForwardWidth, kMostWidth))};
}

MoeSpec read_moe(const Layer& layer, const MoeOptions& options) {
  Settings& settings = layer.settings;
  if (options.plain_router) refuse_other_routing(settings, options.renormalize);
  const uint32_t count = read_expert_count(settings);
  if (count * (layer.index + 1) > kMostExpertsInAll) {
    settings.refuse("{} experts in each layer are more than the {} that a model may have in all", count,
                    kMostExpertsInAll);
  }
  MoeSpec moe{.experts_used = settings.count({"expert_used_count", "num_experts_per_tok"}, count),
              .renormalize = options.renormalize};
  const uint32_t inner_width = settings.count(options.width, kMostWidth);
  const ExpertLayout& layout =
      closest_layout(layer, settings.is_gguf() ? kGgufExpertLayouts : options.checkpoint_layouts);
  moe.router = layer.tensors.matrix(layer.path(layout.router), options.router_rows > 0 ? options.router_rows : count,
                                    layer.width);
  const bool stacked = layout.experts.gate.find('#') == std::string_view::npos;
  moe.experts = stacked ? read_stack(layer, layout.experts, inner_width, count)
                        : read_one_by_one(layer, layout.experts, inner_width, count);
  return moe;
}

}  // namespace plimsoll::families

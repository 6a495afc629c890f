#include "model/blocks/moe.h"

#include <algorithm>
#include <string>
#include <vector>

namespace plimsoll::modeling {
namespace {

constexpr auto kGgufExpertLayouts = std::to_array<ExpertLayout>({
    {"ffn_gate_inp.weight", {"ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_down_exps.weight"}},
    {"ffn_gate_inp.weight", {"ffn_gate_up_exps.weight", "", "ffn_down_exps.weight"}},
    {"ffn_gate_inp.weight", {"ffn_gate.#.weight", "ffn_up.#.weight", "ffn_down.#.weight"}},  // early Mixtral files
});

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
        read_stack(layer, {numbered(names.gate, i), numbered(names.up, i), numbered(names.down, i)}, inner_width, 1)
            .front());
    const auto require_type_of_first = [&](StoredMatrix StoredMlp::* matrix, std::string_view name) {
      const WeightType type = (experts.back().*matrix).type;
      const WeightType first = (experts.front().*matrix).type;
      if ((experts.back().*matrix).group_columns != (experts.front().*matrix).group_columns && type == first) {
        layer.settings.refuse("tensor {} has other groups than the first expert's, but a layer's experts must be alike",
                              layer.path(numbered(name, i)));
      }
      if ((experts.back().*matrix).factors().present()) {
        layer.settings.refuse("tensor {} has a scale, which only stacked experts may have",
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

void Moe::needs(Needs& needs) const {
  needs.add_matrices({router, shared_gate});
  needs.add_vectors({router_bias});
  needs.add_experts(experts);
  if (shared) shared->needs(needs);
}

Moe::Scratch Moe::carve(ScratchArena& arena) const {
  return {.logits = arena.take(router.rows),
          .shared_weight = arena.take(shared_gate.rows),
          .shared = shared ? shared->carve(arena) : Mlp::Scratch{}};
}

Status Moe::run(const Step& step, const Scratch& scratch) const {
  Device& device = step.device;
  device.multiply(step.input, {{router, scratch.logits}, {shared_gate, scratch.shared_weight}});
  device.add_bias(scratch.logits, router_bias);
  device.route(step.sublayer, experts, scratch.logits);
  // The shared expert computes while the others are read.
  if (shared) {
    TRY(shared->run(step, scratch.shared));
  } else {
    device.clear(step.output);
  }
  if (shared_gate.present()) device.gate_by_sigmoid(step.output, scratch.shared_weight);
  return device.run_experts(experts, step.input, step.output);
}

void Moe::foresee(const Step& step, const Scratch& scratch) const {
  step.device.multiply(step.input, {{router, scratch.logits}});
  step.device.add_bias(scratch.logits, router_bias);
  step.device.foresee_experts(step.sublayer, experts, scratch.logits);
}

Moe read_moe(const Layer& layer, const MoeOptions& options) {
  Settings& settings = layer.settings;
  if (options.plain_router) refuse_other_routing(settings, options.renormalize);
  const uint32_t count = read_expert_count(settings);
  if (count * (layer.index + 1) > kMostExpertsInAll) {
    settings.refuse("{} experts in each layer are more than the {} that a model may have in all", count,
                    kMostExpertsInAll);
  }
  Moe moe{.experts = {.used = settings.count(options.used, count),
                      .renormalize = options.renormalize,
                      .activation = options.activation}};
  require_activation(settings, options.activation);
  const uint32_t inner_width = settings.count(options.width, kMostWidth);
  const ExpertLayout& layout =
      closest_layout(layer, settings.is_gguf() ? kGgufExpertLayouts : options.checkpoint_layouts);
  moe.router = layer.tensors.matrix(layer.path(layout.router), options.router_rows > 0 ? options.router_rows : count,
                                    layer.width);
  const bool stacked = layout.experts.gate.find('#') == std::string_view::npos;
  moe.experts.weights = stacked ? read_stack(layer, layout.experts, inner_width, count)
                                : read_one_by_one(layer, layout.experts, inner_width, count);
  return moe;
}

}  // namespace plimsoll::modeling

#include "model/blocks/net_routed_moe.h"

#include "model/blocks/moe.h"

namespace plimsoll::modeling {
namespace {

constexpr std::string_view kRouterInput = "router input";
constexpr auto kLayouts = std::to_array<ExpertLayout>({{"mlp.gate.down_proj.weight", kFusedExperts.experts}});

}  // namespace

void NetRoutedMoe::needs(Needs& needs) const {
  needs.add_matrices({down, first, second, last});
  needs.add_vectors({down_bias, carry_scale, norm, first_bias, second_bias});
  needs.add_experts(experts);
  needs.carried.push_back({kRouterInput, down.rows});
}

NetRoutedMoe::Scratch NetRoutedMoe::carve(ScratchArena& arena) const {
  return {.even = arena.take(down.rows), .odd = arena.take(down.rows), .logits = arena.take(experts.choices())};
}

Status NetRoutedMoe::run(const Step& step, const Scratch& scratch) const {
  Device& device = step.device;
  const auto linear = [&](DeviceFloats in, const StoredMatrix& matrix, const StoredMatrix& bias, DeviceFloats out) {
    device.multiply(in, {{matrix, out}});
    device.add_bias(out, bias);
  };
  const DeviceFloats carried = step.carried<float>(kRouterInput);
  linear(step.input, down, down_bias, scratch.even);
  device.add(carried, carry_scale, scratch.even);
  device.copy(scratch.even, carried);
  device.rms_norm(scratch.even, norm, step.epsilon, scratch.even);
  linear(scratch.even, first, first_bias, scratch.odd);
  device.gelu(scratch.odd);
  linear(scratch.odd, second, second_bias, scratch.even);
  device.gelu(scratch.even);
  device.multiply(scratch.even, {{last, scratch.logits}});
  device.route(step.sublayer, experts, scratch.logits);
  device.clear(step.output);
  return device.run_experts(experts, step.input, step.output);
}

NetRoutedMoe read_net_routed_moe(const Layer& layer) {
  Tensors& tensors = layer.tensors;
  const auto path = [&](std::string_view name) { return layer.path("mlp.gate.") + std::string(name); };
  const uint32_t width = layer.settings.count({"", "router_hidden_size"}, kMostWidth);
  layer.settings.require_neutral({"", "num_experts_per_tok"}, 1, "more than one expert for a token");
  Moe moe =
      read_moe(layer, {.width = {"", "moe_intermediate_size"}, .checkpoint_layouts = kLayouts, .router_rows = width});
  moe.experts.may_skip = true;
  moe.experts.choice_bias = tensors.vector(path("balancing_biases"), moe.experts.choices());
  return {.down = moe.router,
          .down_bias = tensors.vector(path("down_proj.bias"), width),
          .carry_scale = layer.index > 0 ? tensors.vector(path("router_states_scale"), width) : StoredMatrix{},
          .norm = tensors.norm(path("router_mlp.norm.weight"), width),
          .first = tensors.matrix(path("router_mlp.fc1.weight"), width, width),
          .first_bias = tensors.vector(path("router_mlp.fc1.bias"), width),
          .second = tensors.matrix(path("router_mlp.fc2.weight"), width, width),
          .second_bias = tensors.vector(path("router_mlp.fc2.bias"), width),
          .last = tensors.matrix(path("router_mlp.out_proj.weight"), moe.experts.choices(), width),
          .experts = std::move(moe.experts)};
}

}  // namespace plimsoll::modeling

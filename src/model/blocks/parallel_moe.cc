#include "model/blocks/parallel_moe.h"

#include <cmath>

#include "model/blocks/moe.h"

namespace plimsoll::modeling {
namespace {

constexpr auto kLayouts = std::to_array<ExpertLayout>({
    {"router.proj.weight", {"experts.gate_up_proj", "", "experts.down_proj"}},
    {"router.proj.weight",  // mlx-lm's
     {"experts.switch_glu.gate_proj.weight", "experts.switch_glu.up_proj.weight",
      "experts.switch_glu.down_proj.weight"}},
});

DeviceFloats router_logits(const Step& step, const ParallelMoe& moe, const ParallelMoe::Scratch& scratch) {
  step.device.scale(step.input, moe.router_gains, scratch.input);
  step.device.multiply(scratch.input, {{moe.router, scratch.logits}});
  step.device.divide(scratch.logits, std::sqrt(static_cast<float>(step.input.size)));
  return scratch.logits;
}

}  // namespace

void ParallelMoe::needs(Needs& needs) const {
  needs.add_matrices({router});
  needs.add_vectors({router_gains, dense_gains, dense_norm, expert_gains, expert_norm});
  needs.add_experts(experts);
  dense.needs(needs);
}

ParallelMoe::Scratch ParallelMoe::carve(ScratchArena& arena) const {
  return {.input = arena.take(router.columns),
          .logits = arena.take(router.rows),
          .routed = arena.take(router.columns),
          .dense = dense.carve(arena)};
}

Status ParallelMoe::run(const Step& step, const Scratch& scratch) const {
  Device& device = step.device;
  device.route(step.sublayer, experts, router_logits(step, *this, scratch));

  // The dense block computes while the experts are read.
  Step branch = step;
  branch.input = scratch.input;
  device.scale(step.input, dense_gains, branch.input);
  TRY(dense.run(branch, scratch.dense));
  device.rms_norm(step.output, dense_norm, step.epsilon, step.output);

  device.scale(step.input, expert_gains, scratch.input);
  device.clear(scratch.routed);
  TRY(device.run_experts(experts, scratch.input, scratch.routed));
  device.rms_norm(scratch.routed, expert_norm, step.epsilon, scratch.routed);
  device.add(scratch.routed, 1, step.output);
  return {};
}

void ParallelMoe::foresee(const Step& step, const Scratch& scratch) const {
  step.device.foresee_experts(step.sublayer, experts, router_logits(step, *this, scratch));
}

ParallelMoe read_parallel_moe(const Layer& layer) {
  const auto norm = [&](Name name) { return layer.tensors.norm(layer.weight(name), layer.width); };
  const auto vector = [&](Name name, uint32_t length) {
    return layer.tensors.vector(layer.path(layer.settings.pick(name)), length);
  };
  Moe moe = read_moe(layer, {.width = {"expert_feed_forward_length", "moe_intermediate_size"},
                             .used = {"expert_used_count", "top_k_experts"},
                             .renormalize = true,
                             .activation = Activation::kTanhGelu,
                             .checkpoint_layouts = kLayouts});
  // NVFP4's factors have the same name, and the converter folds the two into one.
  if (moe.experts.weights.empty() || !moe.experts.weights.front().down.factors().present()) {
    moe.experts.scales = vector({"ffn_down_exps.scale", "router.per_expert_scale"}, moe.experts.count());
  }
  return {.router_gains = vector({"ffn_gate_inp.scale", "router.scale"}, layer.width),
          .router = moe.router,
          .dense = read_dense(layer, Activation::kTanhGelu),
          .dense_gains = norm({"ffn_norm", "pre_feedforward_layernorm"}),
          .dense_norm = norm({"post_ffw_norm_1", "post_feedforward_layernorm_1"}),
          .experts = std::move(moe.experts),
          .expert_gains = norm({"pre_ffw_norm_2", "pre_feedforward_layernorm_2"}),
          .expert_norm = norm({"post_ffw_norm_2", "post_feedforward_layernorm_2"})};
}

}  // namespace plimsoll::modeling

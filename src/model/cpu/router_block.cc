#include "model/cpu/router_block.h"

#include <algorithm>

#include "kernels/activations.h"
#include "kernels/vector_ops.h"
#include "model/routing.h"

namespace plimsoll {

RouterBlock RouterBlock::carve(Arena& arena, const ModelSpec& spec, uint32_t rows) {
  uint32_t choices = 0, net_width = 0;
  for (uint32_t index = 0; index < spec.layer_count(); ++index) {
    if (const auto* moe = std::get_if<MoeSpec>(&spec.layer(index).feed_forward)) {
      choices = std::max(choices, choices_of(*moe));
      if (moe->router_net) net_width = std::max(net_width, moe->router.rows);
    }
  }
  RouterBlock block;
  block.logits_ = Rows::carve(arena, rows, choices);
  if (net_width == 0) return block;
  block.carried_ = Rows::carve(arena, rows, net_width);
  block.first_ = Activations::carve(arena, rows, net_width);
  block.second_ = Activations::carve(arena, rows, net_width);
  return block;
}

void RouterBlock::run(const Step& step, const MoeSpec& moe) const {
  const Rows out = moe.router_net ? first_.floats() : logits_;
  multiply_all(step.pool, {step.product(moe.router, step.normed, out)});
  const float* bias = step.weights.floats(moe.router_bias);
  for (uint32_t row = 0; bias != nullptr && row < step.rows; ++row) add_scaled(bias, 1, moe.router.rows, out[row]);
  if (moe.router_net) run_net(step, moe);
}

void RouterBlock::run_net(const Step& step, const MoeSpec& moe) const {
  const RouterNet& net = *moe.router_net;
  const uint32_t width = moe.router.rows;
  const float* carry_scale = step.weights.floats(net.carry_scale);
  step.pool.for_each(step.rows, [&](uint32_t row) {
    if (carry_scale != nullptr) add_products(carried_[row], carry_scale, width, first_[row]);
    std::copy_n(first_[row], width, carried_[row]);
    rms_norm(first_[row], step.weights.floats(net.norm), width, step.spec.norm_epsilon, first_[row]);
    first_.quantize(row, width, {net.first.type});
  });
  const auto pass = [&](const Activations& in, const StoredMatrix& matrix, const StoredMatrix& bias,
                        const Activations& out, WeightType next) {
    multiply_all(step.pool, {step.product(matrix, in, out.floats())});
    step.pool.for_each(step.rows, [&](uint32_t row) {
      add_scaled(step.weights.floats(bias), 1, width, out[row]);
      gelu(out[row], width);
      out.quantize(row, width, {next});
    });
  };
  pass(first_, net.first, net.first_bias, second_, net.second.type);
  pass(second_, net.second, net.second_bias, first_, net.output.type);
  multiply_all(step.pool, {step.product(net.output, first_, logits_)});
}

}  // namespace plimsoll

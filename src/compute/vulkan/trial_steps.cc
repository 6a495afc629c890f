#include "compute/vulkan/trial_steps.h"

#include <bit>

namespace plimsoll {
namespace {

constexpr std::array kKvTypes{KvType::kF16, KvType::kQ8_0, KvType::kF32};

// Each row chooses every other run before it, or on a first try all rows.
DeviceIndices every_other_run(Trial& trial, uint32_t run) {
  constexpr uint32_t kMost = 40;
  const DeviceFloats rows = trial.random(1, kMost + 1);
  for (uint32_t row = 0; row < trial.rows(); ++row) {
    std::array<float, kMost + 1> words{};
    const uint32_t count = (trial.earlier_rows() + row + 1) / run / 2;
    words[0] = std::bit_cast<float>(count);
    for (uint32_t i = 0; i < count; ++i) words[i + 1] = std::bit_cast<float>(2 * i);
    trial.device().write(words, rows.take_rows(row, 1));
  }
  return {rows.buffer, rows.offset_bytes, rows.rows, 1, rows.size, rows.row_stride, rows.head_stride};
}

}  // namespace

Trial::Step try_values(Trial& trial) {
  return [vector = trial.vector(1, 48)](Trial& t) {
    Device& device = t.device();
    for (const float spread : {0.3F, 12.0F}) {
      const DeviceFloats other = t.random(2, 24, spread), gates = t.random(2, 1, spread);
      const auto apply = [&](auto operation) {
        const DeviceFloats values = t.random(2, 24, spread);
        operation(values);
        t.compare(values);
      };
      apply([&](DeviceFloats values) { device.scale(values, 1.7F); });
      apply([&](DeviceFloats values) { device.divide(values, 1.7F); });
      apply([&](DeviceFloats values) { device.add(other, 1.7F, values); });
      apply([&](DeviceFloats values) { device.add(other, vector, values); });
      apply([&](DeviceFloats values) { device.add_bias(values, vector); });
      apply([&](DeviceFloats values) { device.clamp(values, -0.2F, 0.4F); });
      apply([&](DeviceFloats values) { device.sigmoid(values); });
      apply([&](DeviceFloats values) { device.signed_root(values, 0.01F); });
      apply([&](DeviceFloats values) { device.swiglu(values, other); });
      apply([&](DeviceFloats values) { device.geglu(values, other); });
      apply([&](DeviceFloats values) { device.soft_cap(values, 1.3F); });
      apply([&](DeviceFloats values) { device.gate_by_sigmoid(values, other); });
      apply([&](DeviceFloats values) { device.gate_by_sigmoid(values, gates); });
      apply([&](DeviceFloats values) { device.gate_by_softplus(values, other); });
    }
  };
}

Trial::Step try_norms(Trial& trial) {
  return [gains = trial.vector(1, 2200), scales = trial.vector(1, 2)](Trial& t) {
    const DeviceFloats a = t.random(2, 1100), b = t.random(2, 100, 30), dots = t.random(2, 1);
    t.device().dot(a.take_values(0, 100), b, dots);
    t.device().rms_norm(a, gains, 1e-6F, a);
    t.device().set_length(b, {.length = 0.3F, .epsilon = 1e-6F, .least = 300, .head_scales = scales});
    for (const DeviceFloats& results : {a, b, dots}) t.compare(results);
  };
}

Trial::Step try_rotation(Trial& /*trial*/) {
  return [](Trial& t) {
    const DeviceFloats values = t.random(3, 32), angles = t.random(1, 24);
    for (const RopeStyle style : {RopeStyle::kHalves, RopeStyle::kPairs}) t.device().rotate(values, {angles, style});
    t.compare(values);
  };
}

Trial::Step try_streams(Trial& trial) {
  return [weighing = StreamWeighing{trial.vector(1, 3), trial.vector(1, 24), 3, 1e-6F}](Trial& t) {
    const DeviceFloats streams = t.random(4, 40), weights = t.random(1, 24), sum = t.random(1, 40),
                       mean = t.random(1, 40);
    t.device().weigh_streams(weights, weighing, 4);
    t.device().gather(streams, weights.take_values(0, 4), sum);
    t.device().mix(streams, weights.take_values(8, 16));
    t.device().gather_gated(streams, t.random(4, 40), mean);
    for (const DeviceFloats& results : {weights, sum, streams, mean}) t.compare(results);
  };
}

// The long rows take several passes of a workgroup, and the short ones several workgroups.
Trial::Step try_products(Trial& trial, WeightType type) {
  const uint32_t step = std::max(info(type).block_values, shader::Product::kColumnStep);
  return [wide = trial.matrix(type, 3, Trial::kWidest - step), tall = trial.matrix(type, 70, 256)](Trial& t) {
    const DeviceFloats first = t.random(1, wide.rows), second = t.random(2, tall.rows / 2);
    t.device().multiply(t.random(1, wide.columns), {{wide, first}});
    t.device().multiply_heads(t.random(2, tall.columns), {tall, second.size, second.size}, second);
    const DeviceFloats third = t.random(1, tall.rows);
    t.device().multiply(t.random(1, tall.columns), {{tall, third}});
    for (const DeviceFloats& results : {first, second, third}) t.compare(results);
  };
}

Trial::Step try_transposed_product(Trial& trial, WeightType type) {
  return [matrix = trial.matrix(type, 24, 256)](Trial& t) {
    const DeviceFloats results = t.random(2, matrix.columns);
    t.device().multiply_heads(t.random(2, 10), {matrix, 10, 12, 1, true}, results);
    t.compare(results);
  };
}

Trial::Step try_experts(Trial& trial, WeightType type) {
  constexpr uint32_t kCount = 3;
  const uint32_t width = std::max(info(type).block_values, 32U);
  const Experts plain{.weights = trial.experts(type, kCount, 2, width), .used = 2};
  std::vector<Experts> kinds(4, plain);
  kinds[0].limits = {0.5F, 0.7F};
  kinds[0].scales = trial.vector(1, kCount);
  kinds[1].activation = Activation::kTanhGelu;
  kinds[2].clamped = {0.8F, 1.7F, trial.vector(kCount, width), trial.vector(kCount, width),
                      trial.vector(kCount, width)};
  kinds[3].soft_caps = {0.5F, 0.7F};
  kinds[3].interleaved = true;
  return [=](Trial& t) {
    const DeviceFloats input = t.random(1, width, 0.01F), logits = t.random(1, kCount);
    for (const Experts& experts : kinds) {
      const DeviceFloats total = t.random(1, width);
      t.device().route(0, experts, logits);
      t.expect(t.device().run_experts(experts, input, total));
      t.compare(total);
    }
  };
}

Trial::Step try_attention(Trial& trial, uint32_t largest_size) {
  return [largest_size, sinks = trial.vector(1, 6)](Trial& t) {
    const StoredMatrix none;
    size_t offset = sizeof(PageHeader);
    for (const KvType type : kKvTypes) {
      const uint32_t size = type == KvType::kF16 ? largest_size / 4 * 3 + 16 : 32, heads = size > 128 ? 1 : 2;
      const KvHeads context{{offset, size, {type, type}}, heads, type == KvType::kF32 ? 20U : 0U};
      const DeviceFloats results = t.random(6, size);
      t.device().attend(context, {t.random(6, size), t.random(heads, size), t.random(heads, size), 0.3F,
                                  type == KvType::kF16 ? none : sinks, results});
      t.compare(results);
      offset += context.first.bytes() * context.count;
    }
  };
}

Trial::Step try_latent_attention(Trial& trial) {
  return [sinks = trial.vector(1, 9)](Trial& t) {
    size_t offset = sizeof(PageHeader);
    const auto stored = [&](uint32_t rotated, uint32_t plain, KvType type) {
      const KeyRows rows{offset, rotated, plain, type};
      t.device().store(rows, rotated > 0 ? t.random(1, rotated) : DeviceFloats(), t.random(1, plain));
      offset += rows.bytes();
      return rows;
    };
    for (const KvType type : kKvTypes) {
      const bool is_latent = type != KvType::kF32;
      const KeyRows keys = stored(is_latent ? 16 : 0, type == KvType::kF16 ? 160 : 32, type),
                    values = stored(0, 32, type);
      const DeviceFloats results = t.random(9, keys.plain);
      t.device().attend(
          {&keys, 1}, {&values, is_latent ? 0U : 1U},
          {t.random(9, keys.width()), 0.3F, results, type == KvType::kF16 ? DeviceIndices() : every_other_run(t, 4), 4,
           is_latent ? StoredMatrix() : sinks});
      t.compare(results);
    }
  };
}

Trial::Step try_convolution(Trial& trial) {
  return [taps = trial.vector(96, 4)](Trial& t) {
    const DeviceFloats values = t.random(3, 32);
    t.device().convolve(values, {.weights = taps, .then_silu = true}, {});
    t.device().convolve(values, {.weights = taps, .dilation = 3}, StateFloats().after(3 * size_t{taps.rows}));
    t.compare(values);
  };
}

Trial::Step try_delta_rule(Trial& trial, uint32_t size) {
  return [=, rates = trial.vector(1, 1), biases = trial.vector(1, size)](Trial& t) {
    for (const bool by_channel : {false, true}) {
      const DeviceFloats heads = t.random(3, size, 0.1F), results = t.random(1, size);
      t.device().apply_delta_rule(
          {heads.take_heads(0, 1), heads.take_heads(1, 1), heads.take_heads(2, 1), true,
           t.random(1, by_channel ? size : 1), t.random(1, 1), biases, rates, true, results, by_channel ? -5.0F : 0.0F},
          StateFloats().after(by_channel ? size * size : 0));
      t.compare(results);
    }
  };
}

}  // namespace plimsoll

#include "model/blocks/cca.h"

#include <cmath>
#include <limits>
#include <utility>

#include "kernels/recurrence.h"

namespace plimsoll::modeling {
namespace {

uint32_t channels_of(const Gqa& gqa) { return (gqa.heads + gqa.kv_heads) * gqa.head_size; }

uint32_t head_tap_count(const Cca& cca) {
  return cca.matrix_per_tap ? 2 : cca.head_taps.columns / cca.attention.head_size;
}

// Where the parts of the state start, and where they all end. First comes the history of the convolution by channel.
struct StateParts {
  explicit StateParts(const Cca& cca)
      : head_history(size_t{cca.channel_taps.rows} * (cca.channel_taps.columns - 1)),
        delayed_value(head_history + size_t{channels_of(cca.attention)} * (head_tap_count(cca) - 1)),
        end(delayed_value + cca.delayed_value.rows) {}

  size_t head_history, delayed_value, end;
};

void convolve_heads_tap_by_tap(const Step& step, const Cca& cca, const Cca::Scratch& scratch) {
  Device& device = step.device;
  const uint32_t size = cca.attention.head_size, channels = scratch.convolved.size;
  const DeviceFloats heads = scratch.convolved.as_heads(size);
  const DeviceFloats older = scratch.reached.take_values(0, channels).as_heads(size);
  const DeviceFloats newer = scratch.reached.take_values(channels, channels).as_heads(size);
  device.copy(heads, older);
  device.copy(heads, newer);
  device.delay(older, step.context->state.after(StateParts(cca).head_history));
  device.add_bias(older, cca.channel_bias);
  device.add_bias(newer, cca.channel_bias);
  device.multiply_heads(older, {.matrix = cca.head_taps, .rows = size, .every = size}, heads);
  device.multiply_heads(newer, {.matrix = cca.head_taps, .rows = size, .every = size, .first_row = channels}, older);
  device.add(older, 1, heads);
}

void convolve(const Step& step, const Cca& cca, const Cca::Scratch& scratch) {
  Device& device = step.device;
  const auto& [queries, keys, values, attended, gates] = scratch.attention;
  const uint32_t size = cca.attention.head_size;
  const DeviceFloats heads = scratch.convolved.as_heads(size);
  device.copy(queries, scratch.convolved.take_values(0, queries.size));
  device.copy(keys, scratch.convolved.take_values(queries.size, keys.size));
  device.convolve(heads, {cca.channel_taps}, step.context->state);
  if (cca.matrix_per_tap) {
    convolve_heads_tap_by_tap(step, cca, scratch);
  } else {
    const DeviceFloats reached = scratch.reached.as_heads(cca.head_taps.columns);
    device.unfold(heads, cca.channel_bias, step.context->state.after(StateParts(cca).head_history), reached);
    device.multiply_heads(reached, {.matrix = cca.head_taps, .rows = size, .every = size}, heads);
  }
  device.add_bias(scratch.convolved, cca.head_bias);
}

// Each query head gets the mean of itself and its key as they were projected, and each key its group's mean of those.
void add_means(const Step& step, const Cca& cca, const Cca::Scratch& scratch) {
  Device& device = step.device;
  const Gqa& gqa = cca.attention;
  const uint32_t size = gqa.head_size, group = gqa.heads / gqa.kv_heads;
  const DeviceFloats queries = scratch.attention.queries.as_heads(size), keys = scratch.attention.keys.as_heads(size);
  const DeviceFloats new_queries = scratch.convolved.as_heads(size).take_heads(0, gqa.heads);
  const DeviceFloats new_keys = scratch.convolved.as_heads(size).take_heads(gqa.heads, gqa.kv_heads);
  for (uint32_t member = 0; member < group; ++member) {
    const DeviceFloats members = queries.take_heads(member, gqa.kv_heads, group);
    device.add(keys, 1, members);
    device.add(members, 0.5F / static_cast<float>(group), new_keys);
  }
  device.add(queries, 0.5F, new_queries);
  device.copy(new_queries, queries);
  device.copy(new_keys, keys);
  Length length{.length = std::sqrt(static_cast<float>(size)), .least = std::numeric_limits<float>::epsilon()};
  device.set_length(queries, length);
  length.head_scales = cca.key_scales;
  device.set_length(keys, length);
}

Cca read_from_checkpoint(const Layer& layer) {
  Settings& settings = layer.settings;
  Tensors& tensors = layer.tensors;
  const auto path = [&](std::string_view name) { return layer.path("self_attn.qkv_proj.") + std::string(name); };
  if (is_layer_marked(layer, "hybrid_sliding", {"hybrid"}, false)) {
    settings.refuse("layer_types asks for sliding layers with a rotation of their own, which is not supported");
  }
  Gqa gqa = read_gqa_geometry(layer);
  const uint32_t query_width = gqa.heads * gqa.head_size, key_width = gqa.kv_heads * gqa.head_size;
  const uint32_t channels = channels_of(gqa);
  gqa.query = tensors.matrix(path("q_proj.weight"), query_width, layer.width);
  gqa.key = tensors.matrix(path("k_proj.weight"), key_width, layer.width);
  gqa.value = tensors.matrix(path("v_proj_current.weight"), key_width / 2, layer.width);
  gqa.output = tensors.matrix(layer.path("self_attn.o_proj.weight"), layer.width, query_width);
  return {.attention = gqa,
          .channel_taps = tensors.taps(path("conv_qk_depthwise.weight"), channels, 1,
                                       settings.count_or({"", "cca_time0"}, kMostTaps, 2)),
          .channel_bias = tensors.vector(path("conv_qk_depthwise.bias"), channels),
          .head_taps = tensors.taps(path("conv_qk_grouped.weight"), channels, gqa.head_size,
                                    settings.count_or({"", "cca_time1"}, kMostTaps, 2)),
          .head_bias = tensors.vector(path("conv_qk_grouped.bias"), channels),
          .key_scales = tensors.vector(layer.path("self_attn.qk_norm.temp"), gqa.kv_heads),
          .delayed_value = tensors.matrix(path("v_proj_delayed.weight"), key_width / 2, layer.width)};
}

Cca read_from_gguf(const Layer& layer) {
  Tensors& tensors = layer.tensors;
  layer.settings.require_neutral({"ssm.conv_kernel", ""}, 2, "a convolution of other than 2 taps in a GGUF");
  Gqa gqa = read_gqa(layer);
  if (gqa.query_bias.present() || gqa.key_bias.present() || gqa.value_bias.present()) {
    layer.settings.refuse("{} has biases on its queries, keys or values, which this family lacks", layer.path("attn"));
  }
  const uint32_t channels = channels_of(gqa), half = gqa.value.rows / 2;
  const StoredMatrix values = std::exchange(gqa.value, gqa.value.slice(0, half));
  return {.attention = gqa,
          .channel_taps = tensors.taps(layer.path("ssm_conv1d.weight"), channels, 1, 2),
          .channel_bias = tensors.vector(layer.path("ssm_conv1d.bias"), channels),
          .head_taps = tensors.flattened_floats(layer.path("cca_conv_grp.weight"),
                                                {gqa.head_size, gqa.head_size, gqa.heads + gqa.kv_heads, 2}),
          .head_bias = tensors.vector(layer.path("cca_conv_grp.bias"), channels),
          .matrix_per_tap = true,
          .key_scales = tensors.vector(layer.path("cca_temp.weight"), gqa.kv_heads),
          .delayed_value = values.slice(half, half)};
}

}  // namespace

void Cca::needs(Needs& needs) const {
  attention.needs(needs);
  needs.add_matrices({head_taps, delayed_value});
  needs.add_vectors({channel_taps, channel_bias, head_bias, key_scales});
  needs.state_floats = StateParts(*this).end;
  needs.state_inputs = size_t{2} * channels_of(attention) + delayed_value.rows;
}

Cca::Scratch Cca::carve(ScratchArena& arena) const {
  return {.attention = attention.carve(arena),
          .convolved = arena.take(channels_of(attention)),
          .reached = arena.take(channels_of(attention) * head_tap_count(*this))};
}

Status Cca::run(const Step& step, const Scratch& scratch) const {
  const auto& [queries, keys, values, attended, gates] = scratch.attention;
  const DeviceFloats delayed = values.take_values(attention.value.rows, delayed_value.rows);
  step.device.multiply(step.input, {{attention.query, queries},
                                    {attention.key, keys},
                                    {attention.value, values.take_values(0, attention.value.rows)},
                                    {delayed_value, delayed}});
  step.device.delay(delayed, step.context->state.after(StateParts(*this).delayed_value));
  convolve(step, *this, scratch);
  add_means(step, *this, scratch);
  attention.attend(step, scratch.attention);
  return {};
}

Cca read_cca(const Layer& layer) {
  return layer.settings.is_gguf() ? read_from_gguf(layer) : read_from_checkpoint(layer);
}

}  // namespace plimsoll::modeling

#include "model/blocks/relative_attention.h"

#include <cmath>

namespace plimsoll::modeling {
namespace {

constexpr uint32_t kMostCoefficients = 256, kMostDistances = 1U << 20;

void shorten(const Step& step, DeviceFloats heads, float longest) {
  step.device.set_length(heads, {.length = longest, .least = longest});
}

DeviceFloats finish_clipped(const Step& step, const RelativeAttention& block, const RelativeAttention::Clipped& clipped,
                            DeviceFloats rows) {
  const DeviceFloats heads = rows.as_heads(rows.size / block.heads);
  step.device.scale(rows, clipped.scales, rows);
  shorten(step, heads, clipped.longest);
  if (block.window == 0) step.device.scale_by_position(rows, block.growth_onset, block.growth);
  return heads;
}

RelativeAttention::Clipped read_clipped(const Layer& layer, Name projection, Name scales, Name longest, uint32_t heads,
                                        uint32_t size) {
  return {layer.tensors.matrix(layer.weight(projection), heads * size, layer.width),
          layer.tensors.floats(layer.path(layer.settings.pick(scales)), heads, size),
          static_cast<float>(layer.settings.positive(longest))};
}

RelativeAttention::KeysOrValues read_stored(const Layer& layer, const RelativeAttention& block, Name projection,
                                            Name convolution) {
  const uint32_t channels = block.kv_heads * block.head_size;
  const bool dynamic = block.window == 0;
  RelativeAttention::KeysOrValues stored{
      .projection = layer.tensors.matrix(layer.weight(projection), channels, layer.width),
      .convolution = read_short_convolution(layer, convolution, channels, dynamic)};
  if (dynamic) {
    const std::string name =
        layer.path(layer.settings.pick(convolution)).append(layer.settings.pick({"_proj.weight", ".weight_proj"}));
    stored.added_taps = layer.tensors.matrix(name, block.kv_heads * stored.convolution.length, layer.width);
  }
  return stored;
}

StoredMatrix read_table(const Layer& layer, uint32_t coefficients, uint32_t distances) {
  if (!layer.settings.is_gguf())
    return layer.tensors.floats(layer.path("attn.rel_logits_proj.proj"), coefficients, distances);
  StoredMatrix table = layer.tensors.floats(layer.path("attn_rel_bias.weight"), distances, coefficients);
  table.transposed = true;
  return table;
}

}  // namespace

void RelativeAttention::needs(Needs& needs) const {
  needs.add_matrices({queries.projection, coefficients.projection, sinks, gate});
  needs.add_vectors({queries.scales, coefficients.scales, table});
  output_convolution.needs(needs);
  for (size_t i = 0; i < stored.size(); ++i) {
    needs.add_matrices({stored[i].projection, stored[i].added_taps});
    stored[i].convolution.needs(needs);
    needs.state_inputs += stored[i].added_taps.rows;
    if (has_own_inputs) needs.carried.push_back({kOwnInputs[i], output.rows});
  }
  needs.add_matrices({output});
  needs.kv = {.heads = kv_heads, .head_size = head_size, .window = window};
}

RelativeAttention::Scratch RelativeAttention::carve(ScratchArena& arena) const {
  return {.queries = arena.take(heads * head_size),
          .coefficients = arena.take(coefficients.projection.rows),
          .sinks = arena.take(heads),
          .gates = arena.take(heads * head_size),
          .stored = {arena.take(kv_heads * head_size), arena.take(kv_heads * head_size)},
          .added_taps = arena.take(stored[0].added_taps.rows),
          .attended = arena.take(heads * head_size)};
}

Status RelativeAttention::run(const Step& step, const Scratch& scratch) const {
  Device& device = step.device;
  device.multiply(step.input, {{queries.projection, scratch.queries},
                               {coefficients.projection, scratch.coefficients},
                               {sinks, scratch.sinks},
                               {gate, scratch.gates}});
  StateFloats history = step.context->state;
  for (size_t i = 0; i < stored.size(); ++i) {
    const auto& [projection, added_taps, convolution] = stored[i];
    device.multiply(has_own_inputs ? step.carried<float>(kOwnInputs[i]) : step.input,
                    {{projection, scratch.stored[i]}, {added_taps, scratch.added_taps}});
    convolution.run(step, scratch.stored[i], history,
                    added_taps.present() ? scratch.added_taps.as_heads(convolution.length) : DeviceFloats());
    history = history.after(convolution.state_floats());
  }
  const DeviceFloats keys = scratch.stored[0].as_heads(head_size), values = scratch.stored[1].as_heads(head_size);
  shorten(step, keys, queries.longest);
  device.rms_norm(values, {}, step.epsilon, values);
  device.attend(step.context->kv,
                {.queries = finish_clipped(step, *this, queries, scratch.queries),
                 .keys = keys,
                 .values = values,
                 .score_scale = 1 / std::sqrt(static_cast<float>(head_size)),
                 .sinks = {},
                 .out = scratch.attended.as_heads(head_size),
                 .token_sinks = scratch.sinks,
                 .distance_bias = {finish_clipped(step, *this, coefficients, scratch.coefficients), table}});
  device.gate_by_sigmoid(scratch.attended, scratch.gates);
  device.multiply(scratch.attended, {{output, step.output}});
  output_convolution.run(step, step.output, history);
  return {};
}

RelativeAttention read_relative_attention(const Layer& layer, const KvShape& shape, uint32_t window) {
  Settings& settings = layer.settings;
  const Gqa geometry = read_gqa_geometry(layer, shape);
  const uint32_t heads = geometry.heads, all = heads * geometry.head_size;
  const uint32_t coefficients = settings.count({"attention.relative_length", "d_rel"}, kMostCoefficients);
  const uint32_t extent = settings.count({"attention.relative_extent", "rel_extent"}, kMostDistances);
  RelativeAttention block{
      .heads = heads,
      .kv_heads = geometry.kv_heads,
      .head_size = geometry.head_size,
      .window = window,
      .queries = read_clipped(layer, {"attn_q", "attn.wq_du"}, {"attn_q_clip.weight", "attn.q_l2_clip.scale"},
                              {"attention.qk_clip", "qk_l2_clip_threshold"}, heads, geometry.head_size),
      .coefficients =
          read_clipped(layer, {"attn_rel", "attn.wr_du"}, {"attn_rel_clip.weight", "attn.rel_l2_clip.scale"},
                       {"attention.relative_clip", "rel_l2_clip_threshold"}, heads, coefficients),
      .table = read_table(layer, coefficients, window > 0 ? window : extent),
      .sinks = layer.tensors.matrix(layer.weight({"attn_sink_proj", "attn.attn_sink_proj"}), heads, layer.width),
      .gate = layer.tensors.matrix(layer.weight({"attn_gate", "attn.gate_attn"}), all, layer.width),
      .output = layer.tensors.matrix(layer.weight({"attn_output", "attn.wo_ud"}), layer.width, all),
      .output_convolution = read_short_convolution(layer, {"attn_post_conv", "attn_sconv"}, layer.width),
      .growth_onset = settings.count({"attention.log_scale_floor", "log_scaling_n_floor"}, kMostContext),
      .growth = settings.limit_of_layer({"attention.log_scale_alpha", "log_scaling_alpha"}, layer.index)};
  block.stored = {read_stored(layer, block, {"attn_k", "attn.wk_dv"}, {"attn_k_conv", "attn.k_sconv"}),
                  read_stored(layer, block, {"attn_v", "attn.wv_dv"}, {"attn_v_conv", "attn.v_sconv"})};
  return block;
}

}  // namespace plimsoll::modeling

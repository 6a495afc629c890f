#include "model/blocks/gqa.h"

#include <cmath>

namespace plimsoll::modeling {
namespace {

constexpr Name kQuery{"attn_q", "self_attn.q_proj"};
constexpr Name kKey{"attn_k", "self_attn.k_proj"};
constexpr Name kValue{"attn_v", "self_attn.v_proj"};
constexpr Name kFused{"attn_qkv", "self_attn.qkv_proj"};
constexpr Name kOutput{"attn_output", "self_attn.o_proj"};

uint32_t result_width(const Gqa& gqa) { return gqa.heads * gqa.head_size; }
uint32_t query_width(const Gqa& gqa) { return result_width(gqa) * (gqa.gated ? 2 : 1); }
uint32_t kv_width(const Gqa& gqa) { return gqa.kv_heads * gqa.head_size; }

StoredMatrix stretch_of(const StoredMatrix& vector, uint32_t first, uint32_t length) {
  if (!vector.present()) return {};
  return {vector.type, 1, length, vector.file, vector.offset + row_bytes(vector.type, first)};
}

StoredMatrix read_bias(const Layer& layer, Name projection, uint32_t length, bool required) {
  const std::string path = layer.bias(projection);
  const bool wanted = required || (layer.settings.is_gguf() && layer.tensors.has(path));
  return wanted ? layer.tensors.vector(path, length) : StoredMatrix{};
}

void read_separate_projections(const Layer& layer, bool biased, bool values_from_keys, Gqa& gqa) {
  gqa.query = layer.tensors.matrix(layer.weight(kQuery), query_width(gqa), layer.width);
  gqa.key = layer.tensors.matrix(layer.weight(kKey), kv_width(gqa), layer.width);
  if (!values_from_keys) gqa.value = layer.tensors.matrix(layer.weight(kValue), kv_width(gqa), layer.width);
  gqa.query_bias = read_bias(layer, kQuery, query_width(gqa), biased);
  gqa.key_bias = read_bias(layer, kKey, kv_width(gqa), biased);
  gqa.value_bias = values_from_keys ? gqa.key_bias : read_bias(layer, kValue, kv_width(gqa), biased);
}

void read_fused_projections(const Layer& layer, bool biased, Gqa& gqa) {
  const uint32_t first_key = query_width(gqa);
  const uint32_t first_value = first_key + kv_width(gqa);
  const uint32_t rows = first_value + kv_width(gqa);
  const StoredMatrix fused = layer.tensors.matrix(layer.weight(kFused), rows, layer.width);
  gqa.query = fused.slice(0, query_width(gqa));
  gqa.key = fused.slice(first_key, kv_width(gqa));
  gqa.value = fused.slice(first_value, kv_width(gqa));
  const StoredMatrix bias = read_bias(layer, kFused, rows, biased);
  gqa.query_bias = stretch_of(bias, 0, query_width(gqa));
  gqa.key_bias = stretch_of(bias, first_key, kv_width(gqa));
  gqa.value_bias = stretch_of(bias, first_value, kv_width(gqa));
}

void read_norms(const Layer& layer, QueryKeyNorm norm, Gqa& gqa) {
  if (norm == QueryKeyNorm::kNone) return;
  const bool per_head = norm == QueryKeyNorm::kPerHead;
  gqa.query_norm = layer.tensors.norm(layer.weight({"attn_q_norm", "self_attn.q_norm"}),
                                      per_head ? gqa.head_size : query_width(gqa));
  gqa.key_norm =
      layer.tensors.norm(layer.weight({"attn_k_norm", "self_attn.k_norm"}), per_head ? gqa.head_size : kv_width(gqa));
}

// From a projection of queries or keys to its heads, normed and rotated in place.
DeviceFloats finish_heads(const Step& step, const Gqa& gqa, DeviceFloats projected, uint32_t count,
                          const StoredMatrix& bias, const StoredMatrix& norm) {
  const DeviceFloats heads = projected.as_heads(projected.size / count).take_values(0, gqa.head_size);
  const DeviceFloats normed = norm.columns == gqa.head_size ? heads : projected;
  step.device.add_bias(projected, bias);
  if (norm.present()) step.device.rms_norm(normed, norm, step.epsilon, normed);
  if (gqa.normed_queries_and_keys) step.device.rms_norm(heads, {}, step.epsilon, heads);
  step.device.rotate(heads, step.rotations[gqa.rope]);
  return heads;
}

DeviceFloats finish_keys(const Step& step, const Gqa& gqa, const Gqa::Scratch& scratch) {
  return finish_heads(step, gqa, scratch.keys, gqa.kv_heads, gqa.key_bias, gqa.key_norm);
}

DeviceFloats finish_values(const Step& step, const Gqa& gqa, const Gqa::Scratch& scratch) {
  step.device.add_bias(scratch.values, gqa.value_bias);
  const DeviceFloats heads = scratch.values.as_heads(gqa.head_size);
  if (gqa.normed_values) step.device.rms_norm(heads, {}, step.epsilon, heads);
  return heads;
}

}  // namespace

void Gqa::needs(Needs& needs) const {
  needs.add_divisible({query, key, value, gate, output});
  needs.add_vectors({query_bias, key_bias, value_bias, output_bias, query_norm, key_norm, sinks});
  needs.kv = {.heads = kv_heads, .head_size = head_size, .window = window, .rope = rope};
}

Gqa::Scratch Gqa::carve(ScratchArena& arena) const {
  return {.queries = arena.take(query_width(*this)),
          .keys = arena.take(kv_width(*this)),
          .values = arena.take(kv_width(*this)),
          .attended = arena.take(result_width(*this)),
          .gates = arena.take(gate.rows)};
}

Status Gqa::run(const Step& step, const Scratch& scratch) const {
  project(step, scratch);
  attend(step, scratch);
  return {};
}

void Gqa::project(const Step& step, const Scratch& scratch) const {
  step.device.multiply(step.input,
                       {{query, scratch.queries}, {key, scratch.keys}, {value, scratch.values}, {gate, scratch.gates}});
  if (!value.present()) step.device.copy(scratch.keys, scratch.values);
}

void Gqa::store(const Step& step, const Scratch& scratch) const {
  step.device.multiply(step.input, {{key, scratch.keys}, {value, scratch.values}});
  if (!value.present()) step.device.copy(scratch.keys, scratch.values);
  step.device.store(step.context->kv, finish_keys(step, *this, scratch), finish_values(step, *this, scratch));
}

void Gqa::attend(const Step& step, const Scratch& scratch) const {
  step.device.attend(step.context->kv, finish_projections(step, scratch));
  project_results(step, scratch);
}

Attention Gqa::finish_projections(const Step& step, const Scratch& scratch) const {
  return {.queries = finish_heads(step, *this, scratch.queries, heads, query_bias, query_norm),
          .keys = finish_keys(step, *this, scratch),
          .values = finish_values(step, *this, scratch),
          .score_scale = score_scale,
          .sinks = sinks,
          .out = scratch.attended.as_heads(head_size),
          .bidirectional = bidirectional};
}

void Gqa::project_results(const Step& step, const Scratch& scratch) const {
  Device& device = step.device;
  const DeviceFloats results = scratch.attended.as_heads(head_size);
  if (gated) device.gate_by_sigmoid(results, scratch.queries.as_heads(2 * head_size).take_values(head_size, head_size));
  if (gate.present()) {
    const DeviceFloats gates = scratch.gates.as_heads(gate.rows / heads);
    softplus_gate ? device.gate_by_softplus(results, gates) : device.gate_by_sigmoid(results, gates);
  }
  device.multiply(scratch.attended, {{output, step.output}});
  device.add_bias(step.output, output_bias);
}

Gqa read_gqa_geometry(const Layer& layer, const std::optional<KvShape>& shape) {
  Settings& settings = layer.settings;
  Gqa gqa;
  gqa.heads = shape && shape->query_heads > 0 ? shape->query_heads : settings.count(kHeads, kMostHeads);
  gqa.kv_heads = shape ? shape->heads : settings.count_or(kKvHeads, kMostHeads, gqa.heads);
  gqa.head_size = shape ? shape->head_size : read_head_size(settings, layer.width);
  gqa.score_scale = static_cast<float>(1 / std::sqrt(gqa.head_size));
  if (gqa.heads % gqa.kv_heads != 0) {
    settings.refuse("{} is {}, which is not a multiple of {}, {}", settings.key(kHeads), gqa.heads,
                    settings.key(kKvHeads), gqa.kv_heads);
  }
  if (!shape)
    settings.require_neutral({"attention.value_length", ""}, gqa.head_size, "values of another size than keys");
  return gqa;
}

Gqa read_gqa(const Layer& layer, const GqaOptions& options) {
  Gqa gqa = read_gqa_geometry(layer, options.shape);
  gqa.gated = options.gated;
  const bool always = options.bias == AttentionBias::kQueryKeyValue;
  const bool configured =
      !always && layer.settings.flag_or({"", "attention_bias"}, options.bias == AttentionBias::kUnlessConfiguredOff);
  if (options.fused || layer.tensors.has(layer.weight(kFused))) {
    read_fused_projections(layer, always || configured, gqa);
  } else {
    read_separate_projections(layer, always || configured, options.values_from_keys, gqa);
  }
  gqa.output = layer.tensors.matrix(layer.weight(kOutput), layer.width, result_width(gqa));
  gqa.output_bias =
      read_bias(layer, kOutput, layer.width, configured && options.bias != AttentionBias::kAsConfiguredButOutput);
  read_norms(layer, options.norm, gqa);
  return gqa;
}

}  // namespace plimsoll::modeling

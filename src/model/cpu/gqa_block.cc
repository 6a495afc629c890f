#include "model/cpu/gqa_block.h"

#include <algorithm>
#include <array>

#include "kernels/activations.h"
#include "kernels/vector_ops.h"
#include "model/cpu/products.h"

namespace plimsoll {
namespace {

uint32_t query_stride(const GqaSpec& gqa) { return gqa.gated ? 2 * gqa.head_size : gqa.head_size; }

}  // namespace

GqaBlock GqaBlock::carve(Arena& arena, const ModelSpec& spec, uint32_t rows) {
  uint32_t query_width = 0, key_width = 0, result_width = 0;
  for (uint32_t index = 0; index < spec.layer_count(); ++index) {
    const LayerSpec& layer = spec.layer(index);
    if (const auto* gqa = std::get_if<GqaSpec>(&layer.attention)) {
      query_width = std::max(query_width, gqa->query.rows);
      key_width = std::max(key_width, gqa->key.rows);
      result_width = std::max(result_width, gqa->output.columns);
    }
  }
  GqaBlock block;
  block.queries_ = Rows::carve(arena, rows, query_width);
  block.keys_ = Rows::carve(arena, rows, key_width);
  block.values_ = Rows::carve(arena, rows, key_width);
  block.attended_ = Activations::carve(arena, rows, result_width);
  block.cca_ = CcaBlock::carve(arena, spec, rows);
  return block;
}

void GqaBlock::store(const Step& step, uint32_t layer, const GqaSpec& gqa) const {
  project(step, layer, gqa);
  step.pool.for_each(step.rows, [&](uint32_t row) { finish_and_store(step, layer, gqa, row); });
}

void GqaBlock::run(const Step& step, uint32_t layer, const GqaSpec& gqa) const {
  project(step, layer, gqa);
  // More rows at once would overwrite some in a ring that the first of them still see.
  const uint32_t most_rows = gqa.window > 0 ? kPageRows : step.rows;
  for (uint32_t first = 0; first < step.rows; first += most_rows) {
    const uint32_t rows = std::min(most_rows, step.rows - first);
    step.pool.for_each(rows, [&](uint32_t row) { finish_and_store(step, layer, gqa, first + row); });
    attend_rows(step, layer, gqa, first, rows);
  }
  step.experts.poll();

  step.pool.for_each(step.rows, [&](uint32_t row) {
    if (gqa.gated) apply_gates(gqa, row);
    attended_.quantize(row, gqa.output.columns, {gqa.output.type});
  });
  multiply_all(step.pool, {step.product(gqa.output, attended_, step.branch)});
  step.add_branch(step.spec.layer(layer).attention_join, gqa.output_bias);
}

void GqaBlock::project(const Step& step, uint32_t layer, const GqaSpec& gqa) const {
  const StoredMatrix& delayed = gqa.cca ? gqa.cca->delayed_value : gqa.value;
  step.normalize(step.spec.layer(layer).attention_norm, {gqa.query.type, gqa.key.type, gqa.value.type, delayed.type});
  multiply_all(step.pool, {step.product(gqa.query, step.normed, queries_), step.product(gqa.key, step.normed, keys_),
                           step.product(gqa.value, step.normed, values_)});
  step.experts.poll();
  if (!gqa.cca) return;
  multiply_all(step.pool, {step.product(delayed, step.normed, values_.from_column(gqa.value.rows))});
  cca_.run(step, layer, gqa, queries_, keys_, values_);
}

void GqaBlock::finish_and_store(const Step& step, uint32_t layer, const GqaSpec& gqa, uint32_t row) const {
  const auto add_bias = [&](float* values, const StoredMatrix& bias) {
    if (bias.present()) add_scaled(step.weights.floats(bias), 1, bias.columns, values);
  };
  const auto normalize_and_rotate = [&](float* values, uint32_t width, uint32_t stride, const StoredMatrix& norm) {
    const float* gains = step.weights.floats(norm);
    for (uint32_t at = 0; gains != nullptr && at < width; at += std::max(norm.columns, stride)) {
      rms_norm(values + at, gains, norm.columns, step.spec.norm_epsilon, values + at);
    }
    const auto pairs = static_cast<uint32_t>(step.spec.rope.frequencies.size());
    for (uint32_t at = 0; at < width; at += stride)
      rotate(values + at, step.rotations[row], pairs, step.spec.rope.style);
  };
  add_bias(queries_[row], gqa.query_bias);
  add_bias(keys_[row], gqa.key_bias);
  add_bias(values_[row], gqa.value_bias);
  normalize_and_rotate(queries_[row], gqa.query.rows, query_stride(gqa), gqa.query_norm);
  normalize_and_rotate(keys_[row], gqa.key.rows, gqa.head_size, gqa.key_norm);

  const RowPlace& place = step.places[row];
  std::byte* page = gqa.window > 0
                        ? step.layout.ring_in(place.state_block, layer) + step.layout.ring(layer).tile_offset(place.row)
                        : place.context->pages()[place.row / kPageRows];
  for (uint32_t kv_head = 0; kv_head < gqa.kv_heads; ++kv_head) {
    const size_t at = size_t{kv_head} * gqa.head_size;
    store_key_and_value(step.layout.head(layer, kv_head), page, place.row % kPageRows, keys_[row] + at,
                        values_[row] + at);
  }
}

void GqaBlock::attend_rows(const Step& step, uint32_t layer, const GqaSpec& gqa, uint32_t first_row,
                           uint32_t rows) const {
  // Each KV head has rows * group queries. Tasks take fewer of them when there would be too few tasks for the threads.
  const uint32_t group = gqa.heads / gqa.kv_heads, first = first_row * group, queries = rows * group;
  const uint32_t per_task = std::clamp(divide_up(queries * gqa.kv_heads, step.pool.threads()), 1U, kAttendMostQueries);
  const uint32_t tasks_per_head = divide_up(queries, per_task);
  step.pool.for_each(gqa.kv_heads * tasks_per_head, [&](uint32_t task) {
    const uint32_t begin = task % tasks_per_head * per_task;
    attend_range(step, layer, gqa, task / tasks_per_head, first + begin, first + std::min(queries, begin + per_task));
  });
}

void GqaBlock::attend_range(const Step& step, uint32_t layer, const GqaSpec& gqa, uint32_t kv_head, uint32_t begin,
                            uint32_t end) const {
  const uint32_t group = gqa.heads / gqa.kv_heads;
  const KvHead stored = step.layout.head(layer, kv_head);
  const float* sinks = step.weights.floats(gqa.sinks);
  std::array<Query, kAttendMostQueries> queries{};
  size_t count = 0;
  for (uint32_t i = begin; i < end; ++i) {
    const uint32_t row = i / group;
    const RowPlace& place = step.places[row];
    const size_t head = kv_head * group + i % group;
    Query& query = queries[count++];
    query = {queries_[row] + head * query_stride(gqa), attended_[row] + head * gqa.head_size, place.position,
             place.row + 1};
    if (sinks != nullptr) query.sink = sinks[head];
    if (i + 1 < end && step.places[(i + 1) / group].context == place.context) continue;
    if (gqa.window > 0) {
      attend_in_ring(stored, step.layout.ring_in(place.state_block, layer), step.layout.ring(layer), gqa.score_scale,
                     std::span(queries).first(count));
    } else {
      attend(stored, place.context->pages(), gqa.score_scale, std::span(queries).first(count));
    }
    count = 0;
  }
}

void GqaBlock::apply_gates(const GqaSpec& gqa, uint32_t row) const {
  for (size_t head = 0; head < gqa.heads; ++head) {
    float* result = attended_[row] + head * gqa.head_size;
    gate_by_sigmoid(result, queries_[row] + (2 * head + 1) * gqa.head_size, gqa.head_size, result);
  }
}

}  // namespace plimsoll

#include "model/cpu/gqa_block.h"

#include <algorithm>
#include <array>

#include "kernels/vector_ops.h"
#include "model/cpu/products.h"

namespace plimsoll {

GqaBlock GqaBlock::carve(Arena& arena, const ModelSpec& spec, uint32_t rows) {
  uint32_t query_width = 0, key_width = 0;
  for (uint32_t index = 0; index < spec.layer_count(); ++index) {
    const LayerSpec& layer = spec.layer(index);
    if (const auto* gqa = std::get_if<GqaSpec>(&layer.attention)) {
      query_width = std::max(query_width, gqa->query.rows);
      key_width = std::max(key_width, gqa->key.rows);
    }
  }
  GqaBlock block;
  block.queries_ = Rows::carve(arena, rows, query_width);
  block.keys_ = Rows::carve(arena, rows, key_width);
  block.values_ = Rows::carve(arena, rows, key_width);
  block.attended_ = Activations::carve(arena, rows, query_width);
  return block;
}

void GqaBlock::store(const Step& step, uint32_t layer, const GqaSpec& gqa) const {
  step.normalize(step.spec.layer(layer).attention_norm, {gqa.query.type, gqa.key.type, gqa.value.type});
  multiply_all(step.pool, {step.product(gqa.query, step.normed, queries_), step.product(gqa.key, step.normed, keys_),
                           step.product(gqa.value, step.normed, values_)});
  step.experts.poll();
  step.pool.for_each(step.rows, [&](uint32_t row) { finish_and_store(step, layer, gqa, row); });
}

void GqaBlock::run(const Step& step, uint32_t layer, const GqaSpec& gqa) const {
  store(step, layer, gqa);

  // Each KV head has rows * group queries. Tasks take fewer of them when there would be too few tasks for the threads.
  const uint32_t queries = step.rows * (gqa.heads / gqa.kv_heads);
  const uint32_t per_task = std::clamp(divide_up(queries * gqa.kv_heads, step.pool.threads()), 1U, kAttendMostQueries);
  const uint32_t tasks_per_head = divide_up(queries, per_task);
  step.pool.for_each(gqa.kv_heads * tasks_per_head, [&](uint32_t task) {
    const uint32_t begin = task % tasks_per_head * per_task;
    attend_range(step, layer, gqa, task / tasks_per_head, begin, std::min(queries, begin + per_task));
  });
  step.experts.poll();

  step.pool.for_each(step.rows, [&](uint32_t row) { attended_.quantize(row, gqa.output.columns, {gqa.output.type}); });
  multiply_all(step.pool, {step.product(gqa.output, attended_, step.branch)});
  step.add_branch(gqa.output_bias);
}

void GqaBlock::finish_and_store(const Step& step, uint32_t layer, const GqaSpec& gqa, uint32_t row) const {
  const auto add_bias = [&](float* values, const StoredMatrix& bias) {
    if (bias.present()) add_scaled(step.weights.floats(bias), 1, bias.columns, values);
  };
  const auto normalize_and_rotate = [&](float* values, uint32_t width, const StoredMatrix& norm) {
    const float* gains = step.weights.floats(norm);
    for (uint32_t at = 0; gains != nullptr && at < width; at += norm.columns) {
      rms_norm(values + at, gains, norm.columns, step.spec.norm_epsilon, values + at);
    }
    const auto pairs = static_cast<uint32_t>(step.spec.rope.frequencies.size());
    for (uint32_t at = 0; at < width; at += gqa.head_size)
      rotate(values + at, step.rotations[row], pairs, step.spec.rope.style);
  };
  add_bias(queries_[row], gqa.query_bias);
  add_bias(keys_[row], gqa.key_bias);
  add_bias(values_[row], gqa.value_bias);
  normalize_and_rotate(queries_[row], gqa.query.rows, gqa.query_norm);
  normalize_and_rotate(keys_[row], gqa.key.rows, gqa.key_norm);

  const RowPlace& place = step.places[row];
  std::byte* page = place.context->pages()[place.row / kPageRows];
  for (uint32_t kv_head = 0; kv_head < gqa.kv_heads; ++kv_head) {
    const size_t at = size_t{kv_head} * gqa.head_size;
    store_key_and_value(step.layout.head(layer, kv_head), page, place.row % kPageRows, keys_[row] + at,
                        values_[row] + at);
  }
}

void GqaBlock::attend_range(const Step& step, uint32_t layer, const GqaSpec& gqa, uint32_t kv_head, uint32_t begin,
                            uint32_t end) const {
  const uint32_t group = gqa.heads / gqa.kv_heads;
  std::array<Query, kAttendMostQueries> queries{};
  size_t count = 0;
  for (uint32_t i = begin; i < end; ++i) {
    const uint32_t row = i / group;
    const RowPlace& place = step.places[row];
    const size_t at = size_t{kv_head * group + i % group} * gqa.head_size;
    queries[count++] = {queries_[row] + at, attended_[row] + at, place.position, place.row + 1};
    if (i + 1 < end && step.places[(i + 1) / group].context == place.context) continue;
    attend(step.layout.head(layer, kv_head), place.context->pages(), gqa.score_scale, std::span(queries).first(count));
    count = 0;
  }
}

}  // namespace plimsoll

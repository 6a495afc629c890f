#include "gpu/gpu_attention.h"

#include <algorithm>

namespace plimsoll {
namespace {

constexpr uint32_t kLandingRows = 4 * kPageRows;
// Steps of up to this many rows come back to the host in one copy, and attend in one launch.
constexpr uint32_t kFewRows = 8;

const GqaSpec& gqa_of(const ModelSpec& spec, uint32_t layer) { return std::get<GqaSpec>(spec.layers[layer].attention); }

}  // namespace

GpuAttention GpuAttention::carve(Arenas arenas, const ModelSpec& spec, const Placement& placement, uint32_t rows,
                                 uint64_t table_pages) {
  GpuAttention block;
  if (placement.attention_count() == 0) return block;
  uint32_t query_width = 0, key_width = 0;
  for (uint32_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (!placement.has_attention(layer)) continue;
    query_width = std::max(query_width, gqa_of(spec, layer).query.rows);
    key_width = std::max(key_width, gqa_of(spec, layer).key.rows);
    block.most_kv_heads_ = std::max(block.most_kv_heads_, gqa_of(spec, layer).kv_heads);
  }
  block.rotations_ = Rows::carve(arenas.gpu, rows, 2 * static_cast<uint32_t>(spec.rope.frequencies.size()));
  block.queries_ = Rows::carve(arenas.gpu, rows, query_width);
  block.attended_ = Activations::carve(arenas.gpu, rows, query_width);
  block.table_ = {arenas.gpu.take<std::byte*>(table_pages), table_pages};
  block.places_ = arenas.gpu.take<GpuPlace>(rows);
  block.host_places_ = arenas.host.take<GpuPlace>(kMostGpuRows);
  block.outbox_rows_ = std::max(rows, std::min(rows, kFewRows) * placement.attention_count());
  block.outbox_ = Rows::carve(arenas.gpu, block.outbox_rows_, 2 * key_width);
  block.landing_ = Rows::carve(arenas.host, kLandingRows, 2 * key_width);
  block.outbox_layers_ = arenas.host.take<uint32_t>(placement.attention_count());
  return block;
}

Status GpuAttention::begin(const GpuStep& step, PageMirror& mirror, Batch batch) {
  if (outbox_rows_ == 0) return {};
  batch_ = batch;
  TRY(mirror.prepare(batch, table_, host_places_));
  step.gpu.upload(places_, host_places_, step.host.rows * sizeof(GpuPlace));
  CHECK(rotations_.stride == step.host.rotations.stride);
  step.gpu.upload(rotations_.data, step.host.rotations.data, step.host.rows * rotations_.stride * sizeof(float));
  return {};
}

Status GpuAttention::run(const GpuStep& step, const MirroredPart& part, uint32_t layer) {
  const GqaSpec& gqa = gqa_of(step.host.spec, layer);
  if ((waiting_layers_ + 1) * step.host.rows > outbox_rows_) TRY(empty_outbox(step));
  const Area queries = step.area(queries_, gqa.query.rows);
  const Area keys = step.area(outbox_.from(size_t{waiting_layers_} * step.host.rows), gqa.key.rows);
  const Area values = step.area({keys.at.data + keys.columns, keys.at.stride}, gqa.value.rows);
  outbox_layers_[waiting_layers_++] = layer;

  step.normalize(step.host.spec.layers[layer].attention_norm, {gqa.query.type, gqa.key.type, gqa.value.type});
  step.multiply({step.product(gqa.query, step.normed, queries.at), step.product(gqa.key, step.normed, keys.at),
                 step.product(gqa.value, step.normed, values.at)});
  const auto add_bias = [&](const StoredMatrix& bias, Area total) {
    if (bias.present()) step.gpu.add({.bias = step.weights.floats(bias)}, total);
  };
  add_bias(gqa.query_bias, queries);
  add_bias(gqa.key_bias, keys);
  add_bias(gqa.value_bias, values);
  finish(step, queries, gqa.query_norm, gqa.head_size);
  finish(step, keys, gqa.key_norm, gqa.head_size);

  const LayerKv kv{part.in_copy(step.host.layout.head(layer, 0)), gqa.kv_heads, places_};
  step.gpu.store_keys_and_values(kv, keys, values.at);
  attend(step, kv, gqa);
  step.quantize(attended_, step.host.rows, gqa.output.columns, {gqa.output.type});
  step.multiply({step.product(gqa.output, attended_, step.branch)});
  step.add_to_residual({.base = step.branch, .bias = step.weights.floats(gqa.output_bias)});
  return {};
}

void GpuAttention::finish(const GpuStep& step, Area values, const StoredMatrix& norm, uint32_t head_size) const {
  const ModelSpec& spec = step.host.spec;
  if (norm.present()) step.gpu.rms_norm(values, step.weights.floats(norm), norm.columns, spec.norm_epsilon, values.at);
  step.gpu.rotate(values, head_size, rotations_, static_cast<uint32_t>(spec.rope.frequencies.size()), spec.rope.style);
}

void GpuAttention::attend(const GpuStep& step, LayerKv kv, const GqaSpec& gqa) const {
  if (step.host.rows <= kFewRows) {
    return step.gpu.attend(kv, step.area(queries_, gqa.query.rows), false, gqa.score_scale, attended_.floats());
  }
  uint32_t first = 0;
  for (const Segment& segment : batch_) {
    const auto rows = static_cast<uint32_t>(segment.tokens.size());
    if (rows == 0) continue;
    kv.places = places_ + first;
    step.gpu.attend(kv, {queries_.from(first), rows, gqa.query.rows}, true, gqa.score_scale,
                    attended_.floats().from(first));
    first += rows;
  }
}

Status GpuAttention::empty_outbox(const GpuStep& step) {
  const uint32_t rows = std::exchange(waiting_layers_, 0) * step.host.rows;
  for (uint32_t first = 0; first < rows; first += kLandingRows) {
    const uint32_t count = std::min(kLandingRows, rows - first);
    TRY(step.gpu.download(landing_.data, outbox_[first], count * outbox_.stride * sizeof(float)));
    store_on_host(step.host, first, count);
    step.host.experts.poll();
  }
  return {};
}

// A task takes one head of a page's worth of rows, since neighbouring rows' keys share cache lines.
void GpuAttention::store_on_host(const Step& host, uint32_t first, uint32_t count) const {
  host.pool.for_each(divide_up(count, kPageRows) * most_kv_heads_, [&](uint32_t task) {
    const uint32_t kv_head = task % most_kv_heads_, begin = task / most_kv_heads_ * kPageRows;
    for (uint32_t i = begin; i < std::min(count, begin + kPageRows); ++i) {
      const uint32_t layer = outbox_layers_[(first + i) / host.rows];
      const GqaSpec& gqa = gqa_of(host.spec, layer);
      if (kv_head >= gqa.kv_heads) continue;
      const RowPlace& place = host.places[(first + i) % host.rows];
      const float* key = landing_[i] + size_t{kv_head} * gqa.head_size;
      store_key_and_value(host.layout.head(layer, kv_head), place.context->pages()[place.row / kPageRows],
                          place.row % kPageRows, key, key + gqa.key.rows);
    }
  });
}

}  // namespace plimsoll

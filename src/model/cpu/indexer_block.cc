#include "model/cpu/indexer_block.h"

#include <algorithm>
#include <numeric>

#include "kernels/vector_ops.h"

namespace plimsoll {
namespace {

void layer_norm(std::span<float> values, const float* gains, const float* offsets) {
  const auto count = static_cast<uint32_t>(values.size());
  const float mean = std::accumulate(values.begin(), values.end(), 0.0F) / static_cast<float>(count);
  for (float& value : values) value -= mean;
  rms_norm(values.data(), gains, count, IndexerSpec::kNormEpsilon, values.data());
  add_scaled(offsets, 1, count, values.data());
}

}  // namespace

IndexerBlock IndexerBlock::carve(Arena& arena, const MlaSpec& mla, uint32_t rows) {
  IndexerBlock block;
  if (!mla.indexer) return block;
  block.keys_ = Rows::carve(arena, rows, mla.indexer->head_size);
  block.queries_ = {.values = Rows::carve(arena, rows, mla.indexer->query.rows),
                    .weights = Rows::carve(arena, rows, mla.indexer->heads),
                    .heads = mla.indexer->heads};
  block.selector_ = RowSelector::carve(arena, rows, mla.top_k);
  return block;
}

void IndexerBlock::store(const Step& step, uint32_t layer, const IndexerSpec& indexer) const {
  const KeyRows& stored = step.layout.indexer_keys(layer);
  multiply_all(step.pool, {step.product(indexer.key, step.normed, keys_)});
  step.pool.for_each(step.rows, [&](uint32_t row) {
    float* key = keys_[row];
    layer_norm({key, indexer.head_size}, step.weights.floats(indexer.key_norm),
               step.weights.floats(indexer.key_norm_bias));
    rotate(key, step.rotations[row], stored.rotated / 2, indexer.rope_style);
    const RowPlace& place = step.places[row];
    store_key_row(stored, place.context->pages()[place.row / kPageRows], place.row % kPageRows, key,
                  key + stored.rotated);
  });
}

// The published scores have a further constant factor, which cannot change their order.
void IndexerBlock::select(const Step& step, uint32_t layer, const IndexerSpec& indexer,
                          const Activations& compressed) const {
  const KeyRows& stored = step.layout.indexer_keys(layer);
  const std::span places(step.places, step.rows);
  if (std::ranges::any_of(places, [&](const RowPlace& place) { return selector_.must_choose(place); })) {
    multiply_all(step.pool, {step.product(indexer.query, compressed, queries_.values),
                             step.product(indexer.head_weights, step.normed, queries_.weights)});
    step.pool.for_each(step.rows, [&](uint32_t row) {
      for (uint32_t at = 0; at < indexer.query.rows; at += indexer.head_size) {
        rotate(queries_.values[row] + at, step.rotations[row], stored.rotated / 2, indexer.rope_style);
      }
    });
  }
  selector_.select(step.pool, stored, places, queries_);
}

}  // namespace plimsoll

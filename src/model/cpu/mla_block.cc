#include "model/cpu/mla_block.h"

#include <algorithm>

#include "kernels/matmul_transposed.h"
#include "kernels/vector_ops.h"

namespace plimsoll {
namespace {

static_assert(KeyRows::kMostWidth <= kTransposedMostColumns);

constexpr uint32_t kTokensPerTask = 32;

// One head of some consecutive rows.
struct HeadTask {
  uint32_t head, first_row, rows;

  Rows within(Rows all, size_t head_width, size_t offset = 0) const {
    return {all[first_row] + head * head_width + offset, all.stride};
  }
};

void for_each_head(const Step& step, uint32_t heads, FunctionRef<void(const HeadTask&)> work) {
  const uint32_t tasks_per_head = divide_up(step.rows, kTokensPerTask);
  step.pool.for_each(heads * tasks_per_head, [&](uint32_t task) {
    const uint32_t first_row = task % tasks_per_head * kTokensPerTask;
    work({task / tasks_per_head, first_row, std::min(kTokensPerTask, step.rows - first_row)});
  });
}

InputRows as_input(Rows floats, uint32_t count) {
  return {reinterpret_cast<const std::byte*>(floats.data), floats.stride * sizeof(float), count};
}

// A head's input does not start on a block of its row, so it is quantised here.
void multiply_head(const WeightView& weights, Rows inputs, uint32_t count, Rows out) {
  const InputFormat format = input_format(weights.type);
  if (format == InputFormat::kFloat) return matmul(weights, as_input(inputs, count), out.data, out.stride);
  InputBlock blocks[kTokensPerTask][divide_up(KeyRows::kMostWidth, InputBlock::kValues)];
  for (uint32_t row = 0; row < count; ++row) quantize_input(inputs[row], weights.columns, format, blocks[row]);
  matmul(weights, {reinterpret_cast<const std::byte*>(blocks), sizeof(blocks[0]), count}, out.data, out.stride);
}

uint32_t query_size(const MlaSpec& mla) { return mla.plain_size + mla.rotated_size; }
uint32_t stored_size(const MlaSpec& mla) { return mla.rotated_size + mla.latent_size; }

}  // namespace

MlaBlock MlaBlock::carve(Arena& arena, const ModelSpec& spec, uint32_t rows) {
  MlaBlock block;
  // A model's layers have one geometry, and the first has an indexer if any has.
  const auto* mla = std::get_if<MlaSpec>(&spec.layers.front().attention);
  if (mla == nullptr) return block;
  block.latents_ = Rows::carve(arena, rows, stored_size(*mla));
  block.compressed_ = Activations::carve(arena, rows, mla->query_down.rows);
  block.queries_ = Rows::carve(arena, rows, mla->query.rows);
  block.absorbed_ = Rows::carve(arena, rows, mla->heads * stored_size(*mla));
  block.attended_ = Activations::carve(arena, rows, mla->output.columns);
  block.indexer_ = IndexerBlock::carve(arena, *mla, rows);
  return block;
}

void MlaBlock::store(const Step& step, uint32_t layer, const MlaSpec& mla) const {
  InputFormats formats{mla.latent.type, (mla.query_down.present() ? mla.query_down : mla.query).type};
  if (mla.indexer) {
    formats.add(mla.indexer->key.type);
    formats.add(mla.indexer->head_weights.type);
  }
  step.normalize(step.spec.layer(layer).attention_norm, formats);
  multiply_all(step.pool, {step.product(mla.latent, step.normed, latents_)});
  step.pool.for_each(step.rows, [&](uint32_t row) {
    float *latent = latents_[row], *key = latent + mla.latent_size;
    rms_norm(latent, step.weights.floats(mla.latent_norm), mla.latent_size, step.spec.norm_epsilon, latent);
    rotate(key, step.rotations[row], mla.rotated_size / 2, step.spec.rope.style);
    const RowPlace& place = step.places[row];
    store_key_row(step.layout.latent(layer), place.context->pages()[place.row / kPageRows], place.row % kPageRows, key,
                  latent);
  });
  if (mla.indexer) indexer_.store(step, layer, *mla.indexer);
}

void MlaBlock::run(const Step& step, uint32_t layer, const MlaSpec& mla) const {
  store(step, layer, mla);
  project_queries(step, mla);
  step.experts.poll();
  if (mla.indexer) indexer_.select(step, layer, *mla.indexer, compressed_);
  absorb_queries(step, mla);
  step.experts.poll();
  attend(step, layer, mla);
  step.experts.poll();
  expand_values(step, mla);
  step.pool.for_each(step.rows, [&](uint32_t row) { attended_.quantize(row, mla.output.columns, {mla.output.type}); });
  multiply_all(step.pool, {step.product(mla.output, attended_, step.branch)});
  step.add_branch(step.spec.layer(layer).attention_join);
}

void MlaBlock::project_queries(const Step& step, const MlaSpec& mla) const {
  if (!mla.query_down.present()) return multiply_all(step.pool, {step.product(mla.query, step.normed, queries_)});
  multiply_all(step.pool, {step.product(mla.query_down, step.normed, compressed_.floats())});
  const InputFormats formats{mla.query.type, mla.indexer ? mla.indexer->query.type : mla.query.type};
  step.pool.for_each(step.rows, [&](uint32_t row) {
    rms_norm(compressed_[row], step.weights.floats(mla.query_norm), mla.query.columns, step.spec.norm_epsilon,
             compressed_[row]);
    compressed_.quantize(row, mla.query.columns, formats);
  });
  multiply_all(step.pool, {step.product(mla.query, compressed_, queries_)});
}

void MlaBlock::absorb_queries(const Step& step, const MlaSpec& mla) const {
  const bool split = mla.key_absorb.present();
  const WeightView weights = step.weights.matrix(split ? mla.key_absorb : mla.key_value_up);
  for_each_head(step, mla.heads, [&](const HeadTask& task) {
    const Rows queries = task.within(queries_, query_size(mla)), absorbed = task.within(absorbed_, stored_size(mla));
    for (uint32_t row = 0; row < task.rows; ++row) {
      std::copy_n(queries[row] + mla.plain_size, mla.rotated_size, absorbed[row]);
      rotate(absorbed[row], step.rotations[task.first_row + row], mla.rotated_size / 2, step.spec.rope.style);
    }
    const Rows out = task.within(absorbed_, stored_size(mla), mla.rotated_size);
    if (split) {
      multiply_head(weights.band(task.head * mla.latent_size, mla.latent_size), queries, task.rows, out);
    } else {
      matmul_transposed(weights.band(task.head * (mla.plain_size + mla.value_size), mla.plain_size),
                        as_input(queries, task.rows), out.data, out.stride);
    }
  });
}

void MlaBlock::attend(const Step& step, uint32_t layer, const MlaSpec& mla) const {
  const uint32_t tasks_per_row = divide_up(mla.heads, kLatentHeads);
  step.pool.for_each(step.rows * tasks_per_row, [&](uint32_t task) {
    const uint32_t row = task / tasks_per_row, head = task % tasks_per_row * kLatentHeads;
    const RowPlace& place = step.places[row];
    attend_latent(step.layout.latent(layer), place.context->pages(), mla.score_scale,
                  {.values = absorbed_[row] + size_t{head} * stored_size(mla),
                   .heads = std::min(kLatentHeads, mla.heads - head),
                   .position = place.position,
                   .rows = place.row + 1,
                   .chosen = mla.top_k > 0 ? indexer_.chosen(row) : std::span<const uint32_t>()});
  });
}

void MlaBlock::expand_values(const Step& step, const MlaSpec& mla) const {
  const bool split = mla.value_up.present();
  const WeightView weights = step.weights.matrix(split ? mla.value_up : mla.key_value_up);
  const uint32_t key_rows = split ? 0 : mla.plain_size;
  for_each_head(step, mla.heads, [&](const HeadTask& task) {
    multiply_head(weights.band(task.head * (key_rows + mla.value_size) + key_rows, mla.value_size),
                  task.within(absorbed_, stored_size(mla), mla.rotated_size), task.rows,
                  task.within(attended_.floats(), mla.value_size));
  });
}

}  // namespace plimsoll

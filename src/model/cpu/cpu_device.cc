#include "model/cpu/cpu_device.h"

#include <algorithm>

#include "kernels/vector_ops.h"
#include "model/cpu/delta_net_block.h"
#include "model/cpu/draft_block.h"
#include "model/cpu/feed_forward_block.h"
#include "model/cpu/gqa_block.h"
#include "model/cpu/mla_block.h"
#include "model/cpu/products.h"
#include "model/embedder.h"
#include "model/inventory.h"

namespace plimsoll {
namespace {

struct Scratch {
  Embedder embedder;
  RowPlace* places = nullptr;
  Rows rotations, residual, branch;
  Activations normed;
  GqaBlock gqa;
  MlaBlock mla;
  DeltaNetBlock delta_net;
  FeedForwardBlock feed_forward;
  DraftBlock draft;
  float* logits = nullptr;

  const GqaBlock& block_for(const GqaSpec&) const { return gqa; }
  const MlaBlock& block_for(const MlaSpec&) const { return mla; }
  const DeltaNetBlock& block_for(const DeltaNetSpec&) const { return delta_net; }
};

Scratch carve(Arena& arena, const ModelSpec& spec, uint32_t rows) {
  return {.embedder = Embedder::carve(arena, spec, rows),
          .places = arena.take<RowPlace>(rows),
          .rotations = Rows::carve(arena, rows, 2 * static_cast<uint32_t>(spec.rope.frequencies.size())),
          .residual = {arena.take<float>(rows, spec.width), spec.width},
          .branch = Rows::carve(arena, rows, spec.width),
          .normed = Activations::carve(arena, rows, spec.width),
          .gqa = GqaBlock::carve(arena, spec, rows),
          .mla = MlaBlock::carve(arena, spec, rows),
          .delta_net = DeltaNetBlock::carve(arena, spec, rows),
          .feed_forward = FeedForwardBlock::carve(arena, spec, rows),
          .draft = DraftBlock::carve(arena, spec, rows),
          .logits = arena.take<float>(std::min(rows, Device::kMostLogitRows), spec.vocabulary)};
}

class CpuDevice final : public HostDevice {
 public:
  explicit CpuDevice(const Resources& resources)
      : step_{resources}, frequencies_(rope_frequencies(resources.spec, resources.weights)) {}

  const Step& step() const override { return step_; }

  Status resize_scratch(uint32_t rows) override {
    memory_ = Mapping();
    TRY_ASSIGN(memory_, Mapping::create(cpu_scratch_size(step_.spec, rows).total));
    Arena arena(memory_.bytes());
    scratch_ = carve(arena, step_.spec, rows);
    step_.places = scratch_.places;
    step_.rotations = scratch_.rotations;
    step_.residual = scratch_.residual;
    step_.normed = scratch_.normed;
    step_.branch = scratch_.branch;
    return {};
  }

  Status begin(Batch batch) override {
    step_.batch = batch;
    in_draft_ = false;
    step_.rows = rows_of(batch);
    step_.experts.begin_step(step_.rows);
    RowPlace* place = scratch_.places;
    for (const Segment& segment : batch) {
      CHECK(segment.state_block != nullptr || step_.layout.state_bytes() == Bytes());
      const uint32_t end = segment.context->rows();
      for (uint32_t row = end - static_cast<uint32_t>(segment.tokens.size()); row < end; ++row) {
        *place++ = {segment.context, row, segment.context->position(row), segment.state_block};
      }
    }
    step_.pool.for_each(step_.rows, [&](uint32_t row) {
      fill_rotation(frequencies_, step_.places[row].position, step_.spec.rope.magnitude, step_.rotations[row]);
    });
    TRY(scratch_.embedder.embed(step_.spec, step_.weights, step_.disk, batch, step_.residual.data));
    for (uint32_t row = 0; row < step_.rows; ++row) {
      step_.rescale_row(step_.spec.embedding_rescaling, step_.residual[row]);
    }
    if (step_.spec.drafting) scratch_.draft.take_inputs(step_, batch);
    return {};
  }

  Status begin_draft(Batch batch) override {
    TRY(begin(batch));
    in_draft_ = true;
    scratch_.draft.join(step_, step_.residual);
    return {};
  }

  Status attention(uint32_t layer) override {
    scratch_.feed_forward.guess_experts(step_, layer);
    std::visit([&](const auto& spec) { scratch_.block_for(spec).run(step_, layer, spec); },
               step_.spec.layer(layer).attention);
    return {};
  }

  Status dense_feed_forward(uint32_t layer) override {
    scratch_.feed_forward.run_dense(step_, layer);
    return {};
  }

  Status routed_experts(uint32_t layer) override { return scratch_.feed_forward.run_routed(step_, layer); }

  Status keep_states() override {
    step_.normalize(final_norm(), {});
    copy_states(step_, step_.batch);
    if (in_draft_) return {};
    // The trunk's residual is still wanted for the logits, so the draft layer gets another.
    Step draft_step = step_;
    draft_step.residual = step_.branch;
    scratch_.draft.take_states(step_, step_.batch);
    scratch_.draft.join(step_, draft_step.residual);
    const uint32_t layer = step_.spec.layer_count() - 1;
    const auto& attention = step_.spec.layer(layer).attention;
    if (const auto* mla = std::get_if<MlaSpec>(&attention)) {
      scratch_.mla.store(draft_step, layer, *mla);
    } else {
      scratch_.gqa.store(draft_step, layer, std::get<GqaSpec>(attention));
    }
    return {};
  }

  Result<std::span<const float>> logits(std::span<const uint32_t> rows) override {
    const ModelSpec& spec = step_.spec;
    const WeightView head = step_.weights.matrix(head_of(spec));
    for (const uint32_t row : rows) {
      rms_norm(step_.residual[row], step_.weights.floats(final_norm()), spec.width, spec.norm_epsilon,
               step_.normed[row]);
      step_.normed.quantize(row, spec.width, {head.type});
    }
    multiply_all(step_.pool, {{head, step_.normed.input(head.type, rows), {scratch_.logits, spec.vocabulary}}});
    const std::span logits(scratch_.logits, rows.size() * spec.vocabulary);
    if (spec.logit_divisor != 1) {
      for (float& logit : logits) logit /= spec.logit_divisor;
    }
    return std::span<const float>(logits);
  }

  Status end() override { return step_.experts.end_step(); }

 private:
  const StoredMatrix& final_norm() const { return in_draft_ ? step_.spec.draft->final_norm : step_.spec.final_norm; }

  Step step_;
  bool in_draft_ = false;
  std::vector<float> frequencies_;
  Mapping memory_;
  Scratch scratch_;
};

}  // namespace

ScratchSize cpu_scratch_size(const ModelSpec& spec, uint32_t rows) {
  Arena arena = Arena::counting();
  carve(arena, spec, rows);
  return {Mapping::cost(arena.used()), arena.largest()};
}

std::unique_ptr<HostDevice> make_cpu_device(const Resources& resources) {
  return std::make_unique<CpuDevice>(resources);
}

std::vector<float> rope_frequencies(const ModelSpec& spec, const ResidentWeights& weights) {
  std::vector<float> frequencies = spec.rope.frequencies;
  if (const float* divisors = weights.floats(spec.rope.divisors)) {
    for (size_t i = 0; i < frequencies.size(); ++i) frequencies[i] /= divisors[i];
  }
  return frequencies;
}

}  // namespace plimsoll

#include "gpu/gpu_device.h"

#include <algorithm>

#include "gpu/gpu_attention.h"
#include "gpu/gpu_feed_forward.h"

namespace plimsoll {
namespace {

struct Scratch {
  Rows residual, branch;
  Activations normed;
  GpuAttention attention;
  GpuFeedForward feed_forward;
  float* logits = nullptr;
  float* host_logits = nullptr;
};

Scratch carve_scratch(Arenas arenas, const ModelSpec& spec, const GpuSetup& setup) {
  const uint32_t rows = setup.rows, vocabulary = setup.placement.head ? spec.vocabulary : 0;
  return {.residual = {arenas.gpu.take<float>(rows, spec.width), spec.width},
          .branch = Rows::carve(arenas.gpu, rows, spec.width),
          .normed = Activations::carve(arenas.gpu, rows, spec.width),
          .attention = GpuAttention::carve(arenas, spec, setup.placement, rows, setup.table_pages),
          .feed_forward = GpuFeedForward::carve(arenas, spec, setup.placement, rows),
          .logits = arenas.gpu.take<float>(std::min(rows, Device::kMostLogitRows), vocabulary),
          .host_logits = arenas.host.take<float>(Device::kMostLogitRows, vocabulary)};
}

// Everything but the pool. Scratch comes first, so that the largest buffer so far is its own.
struct Buffers {
  std::span<std::byte> pinned;
  Scratch scratch;
  GpuWeights weights;
  std::byte* transit = nullptr;
  GpuSizes sizes;
};

Buffers carve(Arenas arenas, const ModelSpec& spec, const GpuSetup& setup) {
  const ExpertSet experts = gpu_expert_set(spec, setup.placement);
  Buffers buffers;
  GpuSizes& sizes = buffers.sizes;
  const auto newly_used = [&] {
    arenas.gpu.take_bytes(Bytes(), kGpuAlignment);
    return arenas.gpu.used() - sizes.fixed();
  };
  const Bytes pinned_bytes = ExpertStream::pinned_bytes(experts);
  buffers.pinned = {arenas.host.take_bytes(pinned_bytes, kDiskAlignment), pinned_bytes.count()};
  buffers.scratch = carve_scratch(arenas, spec, setup);
  sizes.scratch = newly_used();
  sizes.largest_buffer = arenas.gpu.largest();
  buffers.weights = GpuWeights::carve(arenas.gpu, gpu_resident_list(spec, setup.placement));
  sizes.weights = newly_used();
  buffers.transit = arenas.gpu.take_bytes(ExpertStream::transit_bytes(experts));
  sizes.transit = newly_used();
  sizes.host = Mapping::cost(arenas.host.used());
  return buffers;
}

class SplitDevice final : public GpuDevice {
 public:
  SplitDevice(const Resources& resources, GpuSetup setup, Mapping host_memory, std::unique_ptr<Accelerator> gpu,
              Buffers buffers, std::span<std::byte> pool)
      : setup_(std::move(setup)),
        host_memory_(std::move(host_memory)),
        gpu_(std::move(gpu)),
        cpu_(make_cpu_device(resources)),
        buffers_(std::move(buffers)),
        step_{*gpu_, cpu_->step(), buffers_.weights, scratch().residual, scratch().normed, scratch().branch},
        mirror_(*gpu_, MirroredPart(resources.spec, resources.layout, setup_.placement), pool),
        slots_(gpu_expert_set(resources.spec, setup_.placement), pool),
        stream_(gpu_expert_set(resources.spec, setup_.placement), buffers_.pinned.data(), buffers_.transit) {}

  Status load(ReadProgress progress) override {
    Loader loader(*gpu_, host().disk, buffers_.pinned, progress);
    TRY(buffers_.weights.load(*gpu_, loader, host().weights));
    slots_.resize(setup_.pool - mirror_.part().bytes() * divide_up(setup_.rows, kPageRows));  // for the first step
    return slots_.fill(loader);
  }

  bool holds_expert(uint32_t layer, uint32_t expert) const override {
    return expert < slots_.experts_in(layer) && slots_.find(layer, expert) != nullptr;
  }

  size_t page_capacity() const override {
    const Bytes page = mirror_.part().bytes();
    return page == Bytes() ? Device::page_capacity() : setup_.pool.count() / page.count();
  }

  Status resize_scratch(uint32_t rows) override { return cpu_->resize_scratch(rows); }

  Status begin(Batch batch) override {
    CHECK(rows_of(batch) <= setup_.rows);
    residual_on_gpu_ = in_draft_ = false;
    TRY(cpu_->begin(batch));
    slots_.begin_step(host().rows);
    // Even a failed start may have put pages where experts were.
    const Status status = scratch().attention.begin(step_, mirror_, batch);
    slots_.resize(setup_.pool - mirror_.bytes());
    return status;
  }

  Status begin_draft(Batch batch) override {
    CHECK(rows_of(batch) <= setup_.rows);
    residual_on_gpu_ = false;
    in_draft_ = true;
    return cpu_->begin_draft(batch);
  }

  Status attention(uint32_t layer) override {
    TRY(move_residual(setup_.placement.has_attention(layer)));
    return residual_on_gpu_ ? scratch().attention.run(step_, mirror_.part(), layer) : cpu_->attention(layer);
  }

  Status dense_feed_forward(uint32_t layer) override {
    TRY(move_residual(setup_.placement.has_feed_forward(layer)));
    if (!residual_on_gpu_) return cpu_->dense_feed_forward(layer);
    scratch().feed_forward.run_dense(step_, layer);
    return {};
  }

  Status routed_experts(uint32_t layer) override {
    TRY(move_residual(setup_.placement.has_feed_forward(layer)));
    if (!residual_on_gpu_) return cpu_->routed_experts(layer);
    return scratch().feed_forward.run_routed(step_, layer, slots_, stream_);
  }

  Status keep_states() override {
    TRY(move_residual(false));
    return cpu_->keep_states();
  }

  Result<std::span<const float>> logits(std::span<const uint32_t> rows) override {
    TRY(move_residual(setup_.placement.head));
    if (!residual_on_gpu_) return cpu_->logits(rows);
    return run_head(in_draft_ ? host().spec.draft->final_norm : host().spec.final_norm, rows);
  }

  Status end() override {
    const Status stored = scratch().attention.empty_outbox(step_);
    gpu_->set_mark(0);
    const Status idle = gpu_->wait_for_mark(0);
    Status ended = cpu_->end();
    TRY(stored);
    TRY(idle);
    return ended;
  }

 private:
  const Step& host() const { return cpu_->step(); }
  Scratch& scratch() { return buffers_.scratch; }

  Status move_residual(bool to_gpu) {
    if (std::exchange(residual_on_gpu_, to_gpu) == to_gpu) return {};
    const size_t bytes = size_t{host().rows} * host().spec.width * sizeof(float);
    if (!to_gpu) return gpu_->download(host().residual.data, step_.residual.data, bytes);
    gpu_->upload(step_.residual.data, host().residual.data, bytes);
    return {};
  }

  Result<std::span<const float>> run_head(const StoredMatrix& norm, std::span<const uint32_t> rows) {
    const ModelSpec& spec = host().spec;
    const WeightView head = step_.weights.matrix(head_of(spec));
    const auto count = static_cast<uint32_t>(rows.size());
    for (uint32_t i = 0; i < count; ++i) {
      gpu_->rms_norm({step_.residual.from(rows[i]), 1, spec.width}, step_.weights.floats(norm), spec.width,
                     spec.norm_epsilon, step_.normed.floats().from(i));
    }
    step_.quantize(step_.normed, count, spec.width, {head.type});
    step_.multiply({{head, step_.normed.input(head.type, count), {scratch().logits, spec.vocabulary}}});
    const std::span logits(scratch().host_logits, rows.size() * spec.vocabulary);
    TRY(gpu_->download(logits.data(), scratch().logits, logits.size_bytes()));
    if (spec.logit_divisor != 1) {
      for (float& logit : logits) logit /= spec.logit_divisor;
    }
    return std::span<const float>(logits);
  }

  GpuSetup setup_;
  Mapping host_memory_;  // outlives the accelerator, which has pinned part of it
  std::unique_ptr<Accelerator> gpu_;
  std::unique_ptr<HostDevice> cpu_;
  Buffers buffers_;
  GpuStep step_;
  PageMirror mirror_;
  ExpertSlots slots_;
  ExpertStream stream_;
  bool residual_on_gpu_ = false;
  bool in_draft_ = false;
};

}  // namespace

GpuSizes gpu_sizes(const ModelSpec& spec, const PageLayout& layout, const GpuSetup& setup) {
  constexpr Bytes kHeapPerLayer = KiB(2);  // its entries among the weights, and in the lists that name them
  Arena gpu = Arena::counting(), host = Arena::counting();
  GpuSizes sizes = carve({gpu, host}, spec, setup).sizes;
  const ExpertSet experts = gpu_expert_set(spec, setup.placement);
  sizes.page = MirroredPart(spec, layout, setup.placement).bytes();
  sizes.all_experts = ExpertSlots::full_bytes(experts);
  const size_t pages = sizes.page == Bytes() ? 0 : setup.pool.count() / sizes.page.count();
  sizes.heap = kHeapPerLayer * spec.layers.size() + ExpertSlots::heap_bytes(experts) + PageMirror::heap_bytes(pages);
  return sizes;
}

Result<std::unique_ptr<GpuDevice>> make_gpu_device(const Resources& resources, GpuSetup setup,
                                                   std::unique_ptr<Accelerator> gpu) {
  const GpuSizes sizes = gpu_sizes(resources.spec, resources.layout, setup);
  TRY_ASSIGN(const std::span<std::byte> gpu_memory, gpu->allocate(sizes.fixed() + setup.pool));
  TRY_ASSIGN(Mapping host_memory, Mapping::create(sizes.host));
  Arena gpu_arena(gpu_memory), host_arena(host_memory.bytes());
  Buffers buffers = carve({gpu_arena, host_arena}, resources.spec, setup);
  TRY(gpu->pin(buffers.pinned));
  const std::span<std::byte> pool = gpu_memory.last(setup.pool.count());
  return std::unique_ptr<GpuDevice>(std::make_unique<SplitDevice>(resources, std::move(setup), std::move(host_memory),
                                                                  std::move(gpu), std::move(buffers), pool));
}

}  // namespace plimsoll

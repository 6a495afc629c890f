#pragma once

#include "gpu/gpu_step.h"
#include "gpu/page_mirror.h"

namespace plimsoll {

// Grouped-query attention. New keys and values wait in an outbox until it is full or the step ends, and are then
// stored in the host's pages too.
class GpuAttention {
 public:
  // One step's sequences may have `table_pages` pages together, counting a shared page each time.
  static GpuAttention carve(Arenas arenas, const ModelSpec& spec, const Placement& placement, uint32_t rows,
                            uint64_t table_pages);

  // The batch must live until the step ends.
  Status begin(const GpuStep& step, PageMirror& mirror, Batch batch);
  Status run(const GpuStep& step, const MirroredPart& part, uint32_t layer);
  Status empty_outbox(const GpuStep& step);

 private:
  void finish(const GpuStep& step, Area values, const StoredMatrix& norm, uint32_t head_size) const;
  void attend(const GpuStep& step, LayerKv kv, const GqaSpec& gqa) const;
  void store_on_host(const Step& host, uint32_t first, uint32_t count) const;

  Batch batch_;
  Rows rotations_, queries_;
  Activations attended_;
  std::span<std::byte*> table_;
  GpuPlace *places_ = nullptr, *host_places_ = nullptr;

  Rows outbox_, landing_;  // a row's keys, then its values
  uint32_t outbox_rows_ = 0;
  uint32_t most_kv_heads_ = 0;
  uint32_t* outbox_layers_ = nullptr;
  uint32_t waiting_layers_ = 0;
};

}  // namespace plimsoll

#pragma once

#include <variant>

#include "compute/cpu/cpu_device.h"
#include "compute/vulkan/gpu_experts.h"
#include "compute/vulkan/gpu_pages.h"
#include "compute/vulkan/gpu_weights.h"

namespace plimsoll {

// The operations on a GPU. One runs there if its kernel passed the self-test and its weights or context are there. Any
// other is inherited: scratch and pages are mirrored, so the CPU finds what it reaches for.
class GpuDevice final : public CpuDevice {
 public:
  static std::vector<GpuPieces> scratch_pieces(const ScratchShape& shape);

  // `load` outlives the device, as the others do.
  GpuDevice(const GpuLoad& load, const ResidentWeights& weights, DenseCache& dense, ExpertCache& experts,
            DiskDispatcher& disk, ThreadPool& pool)
      : CpuDevice(weights, dense, experts, disk, pool), load_(load) {}

  // Before anything else.
  Status allocate();
  // Once the host has its vectors.
  Status load_weights(ReadProgress progress);

  PageCopies& page_copies() { return pages_; }
  Bytes allocated() const { return gpu_memory_.used(); }
  const GpuCounters& counters() const { return stream_.counters(); }

  Status resize_scratch(const ScratchShape& shape) override;
  void begin(Batch batch, FunctionRef<bool()> goes_on) override;
  Status end() override;
  Status lease(uint32_t sublayer) override;
  Result<std::span<const float>> read(DeviceFloats row) override;
  // Rows that arrived between operations would escape the mirror, so this waits for them.
  void request_ngrams(const NgramTable& table, DeviceFloats out) override;
  Status await_ngrams() override { return std::exchange(ngrams_read_, {}); }

  void clear(DeviceFloats values) override;
  void copy(DeviceFloats values, DeviceFloats out) override;
  void scale(DeviceFloats values, float factor) override;
  void scale(DeviceFloats values, const StoredMatrix& factors, DeviceFloats out) override;
  void scale(DeviceFloats values, DeviceFloats factors) override;
  void divide(DeviceFloats values, float divisor) override;
  void add(DeviceFloats values, float factor, DeviceFloats total) override;
  void add(DeviceFloats values, const StoredMatrix& factors, DeviceFloats total) override;
  void add_bias(DeviceFloats values, const StoredMatrix& bias) override;
  void clamp(DeviceFloats values, float least, float most) override;
  void sigmoid(DeviceFloats values) override;
  void signed_root(DeviceFloats values, float least) override;
  void swiglu(DeviceFloats gate, DeviceFloats up) override;
  void geglu(DeviceFloats gate, DeviceFloats up) override;
  void soft_cap(DeviceFloats values, float cap) override;
  void gate_by_sigmoid(DeviceFloats values, DeviceFloats gates) override;
  void gate_by_softplus(DeviceFloats values, DeviceFloats gates) override;
  void gather_gated(DeviceFloats streams, DeviceFloats gates, DeviceFloats out) override;
  void weigh_streams(DeviceFloats weights, const StreamWeighing& weighing, uint32_t streams) override;
  void gather(DeviceFloats streams, DeviceFloats weights, DeviceFloats out) override;
  void mix(DeviceFloats streams, DeviceFloats weights) override;
  void scatter(DeviceFloats values, DeviceFloats weights, DeviceFloats streams) override;
  void dot(DeviceFloats a, DeviceFloats b, DeviceFloats out) override;
  void rms_norm(DeviceFloats values, const StoredMatrix& gains, float epsilon, DeviceFloats out) override;
  void set_length(DeviceFloats values, const Length& length) override;
  void rotate(DeviceFloats values, const Rotation& rotation) override;

  void multiply(DeviceFloats input, std::initializer_list<Product> products) override;
  void multiply_heads(DeviceFloats input, const HeadMatrices& matrices, DeviceFloats out) override;
  Status multiply_by_head(DeviceFloats input, const StoredMatrix& head, DeviceFloats out) override;

  using CpuDevice::attend;
  void store(const KvHeads& context, DeviceFloats keys, DeviceFloats values) override;
  void store(const KeyRows& context, DeviceFloats rotated, DeviceFloats plain) override;
  void attend(const KvHeads& context, const Attention& attention) override;
  void attend(std::span<const KeyRows> keys, std::span<const KeyRows> values, const RowAttention& attention) override;
  void convolve(DeviceFloats values, const Taps& taps, StateFloats history) override;
  void apply_delta_rule(const DeltaRule& rule, StateFloats state) override;

  void route(uint32_t sublayer, const Experts& experts, DeviceFloats logits) override;
  Status run_experts(const Experts& experts, DeviceFloats input, DeviceFloats total) override;

 private:
  class ExpertRun;
  using Order = CommandStream::Order;
  using Operand = std::variant<std::monostate, DeviceFloats, StoredMatrix>;

  // In the order of scratch_pieces(), after the mirrored buffers.
  enum Room : uint8_t {
    kPer32,
    kPer256,
    kInner,
    kHidden,
    kRoundedHidden,
    kResults,
    kRoutes,
    kSlots,
    kPicks,
    kJobs,
    kRooms
  };
  static constexpr uint32_t kMostJobs = 32;

  // One sequence's rows among those in focus.
  struct Part {
    size_t segment;
    uint32_t first, count;
    uint32_t first_in_sequence;
    Order order;  // only the first waits
  };

  // A launch's third dimension: heads, or jobs with up to `tokens` each.
  struct Layers {
    uint32_t count, tokens;
    uint64_t jobs = 0;
  };

  void reach(BufferId buffer, uint64_t begin, uint64_t end) override;
  void reach(PageRange range) override { pages_.to_host(range); }
  void note_demands(uint32_t sublayer, const Experts& experts, std::span<const ExpertDemand> demands) override;
  bool is_elsewhere(uint32_t sublayer, uint32_t expert) const override { return experts_.holds(sublayer, expert); }

  // These bring the rows to the GPU.
  template <class T>
  shader::Rows on_gpu(const DeviceRows<T>& rows, Access access = Access::kRead) {
    Mirror& mirror = mirrors_[static_cast<size_t>(rows.buffer)];
    CHECK(rows.end_bytes() <= mirror.size());
    mirror.to_gpu(stream_, rows.offset_bytes, rows.end_bytes(), access);
    return {mirror.address() + rows.offset_bytes, static_cast<uint32_t>(rows.row_stride),
            static_cast<uint32_t>(rows.head_stride)};
  }
  shader::Rows written(const DeviceFloats& rows) { return on_gpu(rows, Access::kWrite); }

  bool has(Kernel kernel, std::initializer_list<StoredMatrix> vectors = {}) const;
  // The same, for an operation that follows the running sublayer.
  bool runs(Shader shader, std::initializer_list<StoredMatrix> vectors = {}) const {
    return is_gpu_sublayer_ && has({shader}, vectors);
  }
  void for_parts(FunctionRef<void(const Part&)> work) const;
  bool is_final(const Part& part) const {
    return state_pass_ != StatePass::kTrial || batch_[part.segment].kept == nullptr;
  }

  // These return false if the CPU must do it.
  bool map(shader::Values::Operation operation, const DeviceFloats& out, const Operand& a, const Operand& b = {},
           float x = 0, float y = 0);
  bool join(shader::Streams::Operation operation, const DeviceFloats& streams, const DeviceFloats& weights,
            const DeviceFloats& out);

  // `input` as weights of this type take it, in `room` if that is rounded.
  shader::Rows rounded_for(WeightType type, shader::Rows input, uint32_t columns, Layers layers, Room room);
  static Room room_for(WeightType type) { return input_format(type) == InputFormat::kScalePer256 ? kPer256 : kPer32; }
  void launch_product(const StoredMatrix& shape, shader::Product product, Layers layers, Order order);
  void store_part(const KvHeads& context, const DeviceFloats& keys, const DeviceFloats& values, const Part& part);
  void attend_part(const KvHeads& context, const Attention& attention, const Part& part);
  bool holds(const KeyRows& rows) const;

  const GpuLoad& load_;
  GpuMemory gpu_memory_{*load_.gpu, load_.limit, load_.largest};
  CommandStream stream_{*load_.gpu, load_.pipelines, pool_};  // ends before the memory does
  GpuWeights gpu_weights_;
  GpuPages pages_{stream_};
  GpuExperts experts_{stream_};
  std::array<Mirror, 3> mirrors_;  // by BufferId
  std::array<GpuPlace, kRooms> rooms_;
  Status ngrams_read_;
  DeviceFloats multiplied_;  // the last product's input
  uint32_t routed_sublayer_ = 0;
  bool is_gpu_sublayer_ = false;
};

}  // namespace plimsoll

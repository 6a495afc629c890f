#pragma once

#include <array>
#include <optional>

#include "base/thread_pool.h"
#include "compute/cpu/foresight.h"
#include "compute/cpu/ngram_reader.h"
#include "compute/cpu/products.h"
#include "compute/cpu/routing.h"
#include "compute/cpu/row_selector.h"
#include "compute/cpu/state_journal.h"
#include "compute/device.h"
#include "compute/page_range.h"
#include "store/dense_cache.h"
#include "store/expert_cache.h"

namespace plimsoll {

// The operations on Highway's kernels. Each group of them has a file in this folder. The long ones poll the disk when
// they end, which keeps it busy.
class CpuDevice : public Device {
 public:
  // All of these outlive the device.
  CpuDevice(const ResidentWeights& weights, DenseCache& dense, ExpertCache& experts, DiskDispatcher& disk,
            ThreadPool& pool)
      : weights_(weights), dense_(dense), cache_(experts), disk_(disk), pool_(pool) {}

  // What it holds after resize_scratch(shape).
  static ScratchSize scratch_size(const ScratchShape& shape);

  Status resize_scratch(const ScratchShape& shape) override;
  Status resize_journal(const JournalShape& shape) override { return journal_.resize(shape); }
  void begin(Batch batch, FunctionRef<bool()> goes_on) override;
  Status end() override;
  void focus(uint32_t first, uint32_t count) override;
  Status lease(uint32_t sublayer) override;
  void write(std::span<const float> values, DeviceFloats row) override;
  Result<std::span<const float>> read(DeviceFloats row) override {
    return std::span<const float>(host(row).data, row.size);
  }
  Status look_up(const StoredMatrix& table, DeviceFloats out) override;
  void look_up_positions(const StoredMatrix& table, DeviceFloats out) override;
  void request_ngrams(const NgramTable& table, DeviceFloats out) override;
  Status await_ngrams() override;

  void clear(DeviceFloats values) override;
  void copy(DeviceFloats values, DeviceFloats out) override;
  void scale(DeviceFloats values, float factor) override;
  void scale(DeviceFloats values, const StoredMatrix& factors, DeviceFloats out) override;
  void scale(DeviceFloats values, DeviceFloats factors) override;
  void scale_by_position(DeviceFloats values, uint32_t onset, float growth) override;
  void divide(DeviceFloats values, float divisor) override;
  void add(DeviceFloats values, float factor, DeviceFloats total) override;
  void add(DeviceFloats values, const StoredMatrix& factors, DeviceFloats total) override;
  void add_bias(DeviceFloats values, const StoredMatrix& bias) override;
  void rescale(DeviceFloats values, const StoredMatrix& bias, const StoredMatrix& factors) override;
  void gelu(DeviceFloats values) override;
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
  void attend_to_streams(DeviceFloats streams, const StoredMatrix& query, DeviceFloats out) override;
  void mix(DeviceFloats streams, DeviceFloats weights) override;
  void scatter(DeviceFloats values, DeviceFloats weights, DeviceFloats streams) override;
  void dot(DeviceFloats a, DeviceFloats b, DeviceFloats out) override;
  void rms_norm(DeviceFloats values, const StoredMatrix& gains, float epsilon, DeviceFloats out) override;
  void subtract_mean(DeviceFloats values) override;
  void set_length(DeviceFloats values, const Length& length) override;
  void fill_angles(const Rope& rope, DeviceFloats angles) override;
  void rotate(DeviceFloats values, const Rotation& rotation) override;

  void multiply(DeviceFloats input, std::initializer_list<Product> products) override;
  void multiply_heads(DeviceFloats input, const HeadMatrices& matrices, DeviceFloats out) override;
  Status multiply_by_head(DeviceFloats input, const StoredMatrix& head, DeviceFloats out) override;

  void store(const KvHeads& context, DeviceFloats keys, DeviceFloats values) override;
  void store(const KeyRows& context, DeviceFloats rotated, DeviceFloats plain) override;
  void attend(const KvHeads& context, const Attention& attention) override;
  void attend(std::span<const KeyRows> keys, std::span<const KeyRows> values, const RowAttention& attention) override;
  void attend(const KeyRows& window, DeviceFloats rows, const KeyRows* pooled, const RowAttention& attention) override;
  void choose_rows(const KeyRows& context, DeviceFloats queries, DeviceFloats weights, DeviceIndices chosen) override;

  void convolve(DeviceFloats values, const Taps& taps, StateFloats history) override;
  void pool(const Pooling& pooling, StateFloats state) override;
  void unfold(DeviceFloats values, const StoredMatrix& bias, StateFloats history, DeviceFloats out) override;
  void delay(DeviceFloats values, StateFloats history) override;
  void apply_delta_rule(const DeltaRule& rule, StateFloats state) override;
  void commit_states() override;

  void route(uint32_t sublayer, const Experts& experts, DeviceFloats logits) override;
  Status run_experts(const Experts& experts, DeviceFloats input, DeviceFloats total) override;
  bool wants_foresight(uint32_t sublayer) override;
  void foresee_experts(uint32_t sublayer, const Experts& experts, DeviceFloats logits) override;

 protected:
  static constexpr uint32_t kTableRowsAtOnce = 32;

  struct Scratch {
    std::byte* table_rows = nullptr;  // as they are read from disk
    NgramReader::Buffers ngram_rows;
    std::array<std::byte*, 3> buffers{};  // by BufferId
    RowPlace* places = nullptr;
    RoundingRoom rounded_input;
    uint64_t rounded_blocks = 0;
    RowSelector selector;
    RouteTable routes;
    HostRows gates, ups;  // of one wave of experts
    RoundingRoom rounded_hidden;
    HostRows expert_results;  // by slot: experts finish in any order, but are added in one
  };

  // Some of the rows that chose an expert, and where their results go.
  struct ExpertRows {
    ReadyExpert ready;
    uint32_t first_slot, count, first_result;
  };

  struct ExpertWork {
    ReadyExpert ready;
    std::span<const uint32_t> picks;  // of the input's rows
    HostRows results;
  };

  // One sequence's rows of the step.
  struct Run {
    uint32_t first, count;
    float* state;
  };

  static Scratch carve(Arena& arena, const ScratchShape& shape);

  // For a device that keeps part of the work. These are called before the CPU touches scratch or pages; with scratch,
  // other threads call only for what this one has reached already.
  virtual void reach(BufferId /*buffer*/, uint64_t /*begin*/, uint64_t /*end*/) {}
  virtual void reach(PageRange /*range*/) {}
  // And these so that the experts which it holds are not read.
  virtual void note_demands(uint32_t /*sublayer*/, const Experts& /*experts*/, std::span<const ExpertDemand> /*all*/) {}
  virtual bool is_elsewhere(uint32_t /*sublayer*/, uint32_t /*expert*/) const { return false; }
  virtual bool reads_ahead() const { return true; }

  template <class T>
  T* address(const DeviceRows<T>& rows) {
    const auto buffer = static_cast<size_t>(rows.buffer);
    CHECK(rows.end_bytes() <=
          (std::array{shape_.step_buffer, shape_.span_buffer, shape_.block_buffer}[buffer].count()));
    reach(rows.buffer, rows.offset_bytes, rows.end_bytes());
    return reinterpret_cast<T*>(scratch_.buffers[buffer] + rows.offset_bytes);
  }
  HostRows host(const DeviceFloats& rows) { return {address(rows), rows.row_stride, rows.head_stride}; }
  ChosenRows host(const DeviceIndices& rows) { return {address(rows), rows.row_stride, rows.size - 1}; }
  void reach_all(const auto&... rows) { (address(rows), ...); }

  // Little work is not worth waking the threads for.
  void for_rows(const DeviceFloats& shape, FunctionRef<void(uint32_t row)> work);
  template <class Work>
  void for_heads(const DeviceFloats& shape, Work work) {
    for_rows(shape, [&](uint32_t row) {
      for (uint32_t head = 0; head < shape.heads; ++head) work(row, head);
    });
  }
  // The threads share out sequences and heads. `work` touches so many floats of each state.
  void for_runs(uint32_t heads, StateFloats state, size_t floats, FunctionRef<void(const Run&, uint32_t head)> work);
  Run run_of(uint32_t segment) const;  // without its state
  template <class Operation>
  void journal(const StateJournal::Inputs& inputs, const Operation& operation) {
    if (state_pass_ != StatePass::kTrial) return;
    CHECK(rows_ == rows_of(batch_));
    for_saved(journal_.add(inputs, operation),
              [](std::span<float> input, float* saved) { std::ranges::copy(input, saved); });
  }
  void for_saved(const StateJournal::Entry& entry, FunctionRef<void(std::span<float> input, float* saved)> work);

  WeightView view(const StoredMatrix& matrix) const;
  Activations rounded(const DeviceFloats& input, InputFormats formats);
  void run_products(std::span<const HostProduct> products);
  void store_rows(const KvHeads& context, DeviceFloats keys, DeviceFloats values, uint32_t first, uint32_t count);
  void attend_range(const KvHeads& context, const Attention& attention, uint32_t kv_head, uint32_t begin, uint32_t end);
  SeenRows seen_by(uint32_t row, const KeyRows& keys, const RowAttention& attention);
  void attend_heads(std::span<const SeenRows> kinds, const RowAttention& attention, uint32_t row, uint32_t first_head,
                    uint32_t heads);
  Foresight& foresight_of(uint32_t sublayer) { return sublayer == sublayer_ + 1 ? near_ : far_[sublayer / 2 % 2]; }
  void choose(const Experts& experts, const DeviceFloats& logits);
  Result<std::span<const ReadyExpert>> next_wave(bool in_order);
  Status run_as_they_come(const Experts& experts, const Activations& input, const DeviceFloats& total);
  Status run_in_order(const Experts& experts, const Activations& input, const DeviceFloats& total);
  void run_wave(const Experts& experts, const Activations& input, std::span<const ExpertRows> wave);
  // The rows of a wave fit the scratch for gates.
  void compute_wave(const Experts& experts, const Activations& input, std::span<const ExpertWork> wave);
  // Computes the cache's demanded experts as they come, each for any number of rows.
  Status run_demanded(const Experts& experts, const Activations& input,
                      FunctionRef<ExpertWork(const ReadyExpert&)> work_of);
  void add_result(const Experts& experts, const Route& route, const float* result, float* total) const;

  const ResidentWeights& weights_;
  DenseCache& dense_;
  ExpertCache& cache_;
  DiskDispatcher& disk_;
  ThreadPool& pool_;
  ScratchShape shape_;
  Mapping memory_;
  Scratch scratch_;
  StateJournal journal_;
  enum class StatePass : uint8_t { kFinal, kTrial, kCommit } state_pass_ = StatePass::kFinal;
  std::optional<NgramReader> ngrams_;  // while its rows are on their way
  Batch batch_;
  std::optional<FunctionRef<bool()>> goes_on_;
  uint32_t sublayer_ = 0;  // the one that runs
  // Guesses from one sublayer before, and from two. The latter take turns, as one is made before the last is judged.
  Foresight near_;
  std::array<Foresight, 2> far_;
  // The rows in focus.
  uint32_t first_row_ = 0, rows_ = 0;
  const RowPlace* places_ = nullptr;
};

}  // namespace plimsoll

#include "compute/vulkan/trial.h"

#include <algorithm>

#include "compute/vulkan/gpu_device.h"
#include "kernels/random_weights.h"

namespace plimsoll {
namespace {

// More than a page and than a tile of a product, and then few.
constexpr std::array<uint32_t, 2> kStepRows{67, 5};
constexpr Bytes kScratch = MiB(2);

class MemoryDisk final : public Disk {
 public:
  explicit MemoryDisk(std::span<const std::byte> file) : file_(file) {}

  void submit(std::span<const Read> reads) override {
    for (const Read& read : reads) {
      std::ranges::copy(file_.subspan(read.offset, read.needed), read.destination);
      finished_.push_back(read.tag);
    }
  }
  size_t reap(std::span<Completion> out, bool /*wait*/) override {
    std::ranges::transform(finished_, out.begin(), [](uint64_t tag) { return Completion{tag}; });
    return std::exchange(finished_, {}).size();
  }
  std::string method() const override { return "memory"; }

 private:
  std::span<const std::byte> file_;
  std::vector<uint64_t> finished_;
};

}  // namespace

StoredMatrix Trial::place(WeightType type, uint32_t rows, uint32_t columns) {
  const StoredMatrix stored{type, rows, columns, 0, file_.size()};
  file_.resize(file_.size() + stored.size().count());
  draw_weights(random_, type, std::span(file_).subspan(stored.offset));
  return stored;
}

StoredMatrix Trial::matrix(WeightType type, uint32_t rows, uint32_t columns) {
  return weights_.matrices.emplace_back(place(type, rows, columns));
}

StoredMatrix Trial::vector(uint32_t rows, uint32_t columns) {
  const StoredMatrix stored{WeightType::F32, rows, columns, 0, file_.size()};
  std::vector<float> values(size_t{rows} * columns);
  std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random_); });
  std::ranges::copy(std::as_bytes(std::span(values)), std::back_inserter(file_));
  return weights_.vectors.emplace_back(stored);
}

const std::vector<StoredMlp>& Trial::experts(WeightType type, uint32_t count, uint32_t used, uint32_t width) {
  experts_used_ = used;
  while (experts_.size() < count)
    experts_.push_back({place(type, width, width), place(type, width, width), place(type, width, width)});
  return experts_;
}

DeviceFloats Trial::random(uint32_t heads, uint32_t size, float spread) {
  const DeviceFloats rows = arena_.take(heads * size);
  std::vector<float> values(rows.size);
  for (uint32_t row = 0; row < rows_; ++row) {
    std::ranges::generate(values, [&] { return std::normal_distribution<float>(0, spread)(random_); });
    device_->write(values, rows.take_rows(row, 1));
  }
  return rows.as_heads(size);
}

void Trial::compare(const DeviceFloats& results) {
  for (uint32_t index = 0; index < rows_ * results.heads; ++index) {
    const auto values = device_->read(results.take_rows(index / results.heads, 1).take_heads(index % results.heads, 1));
    if (!values.ok()) return expect(values.error());
    std::ranges::copy(std::as_bytes(*values), std::back_inserter(results_));
  }
}

ScratchShape Trial::shape() const {
  const uint32_t width = experts_.empty() ? 0 : experts_.front().down.rows;
  return {.rows = kStepRows.front(),
          .block_buffer = kScratch,
          .widest_input = kWidest,
          .expert_choices = static_cast<uint32_t>(experts_.size()),
          .experts_used = experts_used_,
          .expert_width = width,
          .expert_hidden_width = width};
}

Result<std::vector<std::byte>> Trial::run(Device& device, PageCopies* copies, const Step& step) {
  constexpr uint32_t kLongestWindow = 64;
  const Bytes body(kPageBytes);
  PagePool pool(Mapping::cost(body + Bytes(sizeof(PageHeader))), body, {kLongestWindow, body});
  if (copies != nullptr) pool.set_copies(*copies);
  PageTable context(pool, Holder::kRequest);
  TRY(device.resize_scratch(shape()));
  device_ = &device;
  random_.seed();
  for (const uint32_t rows : kStepRows) {
    const std::vector<Token> tokens(rows);
    rows_ = rows;
    earlier_rows_ = context.rows();
    arena_ = ScratchArena(BufferId::kBlock, rows);
    TRY(context.append(tokens, static_cast<int32_t>(earlier_rows_)));
    const Segment segment{.tokens = tokens, .context = &context, .state_block = context.recurrent_state()};
    const auto goes_on = [] { return true; };
    device.begin({&segment, 1}, goes_on);
    step(*this);
    expect(device.end());
    TRY(status_);
  }
  TRY(context.fetch());
  for (const std::span<std::byte* const> kind : {context.pages(), context.window_pages(), context.state_blocks()}) {
    for (const std::byte* page : kind) std::copy_n(page + sizeof(PageHeader), kPageBytes, std::back_inserter(results_));
  }
  return std::exchange(results_, {});
}

Result<bool> Trial::agrees(Gpu& gpu, const Pipelines& pipelines, const Step& step) {
  const auto goes_on = [](Bytes) { return true; };
  MemoryDisk disk(file_);
  DiskDispatcher dispatcher(disk);
  TRY_ASSIGN(const std::unique_ptr<ThreadPool> threads, ThreadPool::create(1));
  TRY_ASSIGN(const ResidentWeights weights, ResidentWeights::load(weights_, dispatcher, goes_on));
  const ExpertSet set{.layers = {experts_}, .used_per_token = experts_used_, .trunk_layers = 1};
  ExpertCache experts(set, dispatcher, threads.get());
  TRY(experts.resize(ExpertCache::full_bytes(set)));
  DenseCache dense({}, dispatcher);

  const auto count = static_cast<uint32_t>(experts_.size());
  const GpuPieces pages{Bytes(kPageBytes), 2};
  const GpuLoad load{.gpu = &gpu,
                     .pipelines = pipelines,
                     .limit = Bytes::max(),
                     .largest = MiB(16),
                     .staging = MiB(1),
                     .sublayers = 1,
                     .weights = weights_,
                     .scratch = shape(),
                     .page_slots = {pages, pages, pages},
                     .table_entries = 2 * pages.count,
                     .first_expert = {0},
                     .experts = count,
                     .expert_slots = {Bytes(count > 0 ? GpuExperts::offsets_of(experts_.front()).back() : 0), count}};
  GpuDevice on_gpu(load, weights, dense, experts, dispatcher, *threads);
  TRY(on_gpu.allocate());
  TRY(on_gpu.load_weights(goes_on));
  CpuDevice on_cpu(weights, dense, experts, dispatcher, *threads);
  TRY_ASSIGN(const std::vector<std::byte> expected, run(on_cpu, nullptr, step));
  TRY_ASSIGN(const std::vector<std::byte> found, run(on_gpu, &on_gpu.page_copies(), step));
  return found == expected && std::ranges::all_of(pipelines, [&](const auto& each) {
           return on_gpu.counters().launches[static_cast<size_t>(each.first.shader)] > 0;
         });
}

}  // namespace plimsoll

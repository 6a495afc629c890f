#include "compute/vulkan/gpu_device.h"

#include <algorithm>

namespace plimsoll {

std::vector<GpuPieces> GpuDevice::scratch_pieces(const ScratchShape& shape) {
  const auto rounded = [](uint64_t rows, uint32_t columns) {
    return Bytes(sizeof(uint32_t) * shader::Quantize::kGroupWords) * rows *
           divide_up(columns, shader::Quantize::kGroupValues);
  };
  const uint64_t all_rows = std::max(shape.rows, shape.span_rows), routes = all_rows * shape.experts_used;
  const uint64_t slots = uint64_t{shape.rows} * shape.experts_used;
  const Bytes input = std::max(rounded(shape.rows, shape.widest_input), rounded(all_rows, shape.widest_routed_input));
  const Bytes hidden = Bytes(sizeof(float)) * slots * shape.expert_hidden_width;
  return {{shape.step_buffer},
          {shape.span_buffer},
          {shape.block_buffer},
          {input},
          {input},
          {hidden * 2},
          {hidden},
          {rounded(slots, shape.expert_hidden_width)},
          {Bytes(sizeof(float)) * slots * HostRows::stride_for(shape.expert_width)},
          {Bytes(sizeof(Route)) * routes},
          {Bytes(sizeof(uint32_t)) * routes},
          {Bytes(sizeof(uint32_t)) * routes},
          {Bytes(sizeof(shader::Job)) * kMostJobs}};
}

Status GpuDevice::allocate() {
  TRY(stream_.start(gpu_memory_, load_.staging));
  const std::vector<GpuPieces> pieces = scratch_pieces(load_.scratch);
  TRY_ASSIGN(const std::vector<GpuPlace> places, gpu_memory_.allocate(pieces));
  CHECK(places.size() == mirrors_.size() + rooms_.size());
  for (size_t i = 0; i < mirrors_.size(); ++i) mirrors_[i] = Mirror(places[i], pieces[i].size);
  std::ranges::copy(std::span(places).last(rooms_.size()), rooms_.begin());
  TRY(pages_.allocate(load_, gpu_memory_));
  return experts_.allocate(load_, gpu_memory_);
}

Status GpuDevice::load_weights(ReadProgress progress) {
  return gpu_weights_.load(load_.weights, weights_, gpu_memory_, load_.staging, stream_, disk_, progress);
}

Status GpuDevice::resize_scratch(const ScratchShape& shape) {
  CHECK(shape.rows <= load_.scratch.rows && shape.span_rows <= std::max(load_.scratch.rows, load_.scratch.span_rows));
  Status status = CpuDevice::resize_scratch(shape);
  const std::array sizes{shape_.step_buffer, shape_.span_buffer, shape_.block_buffer};
  for (size_t i = 0; i < mirrors_.size(); ++i) {
    mirrors_[i].bind({scratch_.buffers[i], sizes[i].count()});
    mirrors_[i].discard();
  }
  return status;
}

void GpuDevice::begin(Batch batch, FunctionRef<bool()> goes_on) {
  CpuDevice::begin(batch, goes_on);
  for (const BufferId buffer : {BufferId::kStep, BufferId::kBlock}) mirrors_[static_cast<size_t>(buffer)].discard();
  pages_.begin(batch);
  is_gpu_sublayer_ = true;
}

Status GpuDevice::end() {
  Status ended = CpuDevice::end();
  TRY(stream_.finish());
  return ended;
}

Status GpuDevice::lease(uint32_t sublayer) {
  TRY(stream_.status());
  is_gpu_sublayer_ = sublayer < load_.sublayers;
  mirrors_[static_cast<size_t>(BufferId::kBlock)].discard();
  return CpuDevice::lease(sublayer);
}

Result<std::span<const float>> GpuDevice::read(DeviceFloats row) {
  Result<std::span<const float>> values = CpuDevice::read(row);
  TRY(stream_.status());
  return values;
}

void GpuDevice::request_ngrams(const NgramTable& table, DeviceFloats out) {
  CpuDevice::request_ngrams(table, out);
  ngrams_read_ = CpuDevice::await_ngrams();
}

void GpuDevice::reach(BufferId buffer, uint64_t begin, uint64_t end) {
  mirrors_[static_cast<size_t>(buffer)].to_host(stream_, begin, end, Access::kWrite);
  stream_.await_downloads();
}

bool GpuDevice::has(Kernel kernel, std::initializer_list<StoredMatrix> vectors) const {
  return stream_.has(kernel) && std::ranges::all_of(vectors, [&](const StoredMatrix& vector) {
           return !vector.present() || gpu_weights_.vector(vector) != 0;
         });
}

void GpuDevice::for_parts(FunctionRef<void(const Part&)> work) const {
  Order order = Order::kAfter;
  for (uint32_t segment = 0; segment < batch_.size(); ++segment) {
    const Run run = run_of(segment);
    if (run.count > 0)
      work({segment, run.first, run.count, places_[run.first].row, std::exchange(order, Order::kBeside)});
  }
}

}  // namespace plimsoll

#include "compute/cpu/cpu_device.h"

#include <algorithm>

#include "base/profile.h"

namespace plimsoll {

CpuDevice::Scratch CpuDevice::carve(Arena& arena, const ScratchShape& shape) {
  const uint32_t rows = shape.rows, all_rows = std::max(rows, shape.span_rows);
  const uint64_t wave_rows = rows * std::min<uint64_t>(shape.experts_used, ExpertCache::kWaveExperts);
  const Bytes table_row = read_buffer_bytes(shape.table.slice(0, 1));
  const uint64_t rounded_blocks =
      std::max(uint64_t{rows} * divide_up(shape.widest_input, InputBlock::kValues),
               uint64_t{all_rows} * divide_up(shape.widest_routed_input, InputBlock::kValues));
  return {.table_rows = arena.take_bytes(table_row * std::min(all_rows, kTableRowsAtOnce), kDiskAlignment),
          .ngram_rows = NgramReader::Buffers::carve(arena, all_rows, shape.ngrams),
          .buffers = {arena.take_bytes(shape.step_buffer), arena.take_bytes(shape.span_buffer),
                      arena.take_bytes(shape.block_buffer)},
          .places = arena.take<RowPlace>(all_rows),
          .rounded_input = RoundingRoom::carve(arena, rounded_blocks, InputBlock::kValues),
          .rounded_blocks = rounded_blocks,
          .selector = RowSelector::carve(arena, rows, shape.most_chosen_rows),
          .routes = RouteTable::carve(arena, all_rows, shape.expert_choices, shape.experts_used),
          .gates = HostRows::carve(arena, wave_rows, shape.expert_hidden_width),
          .ups = HostRows::carve(arena, wave_rows, shape.expert_hidden_width),
          .rounded_hidden = RoundingRoom::carve(arena, wave_rows, shape.expert_hidden_width),
          .expert_results = HostRows::carve(arena, uint64_t{rows} * shape.experts_used, shape.expert_width)};
}

ScratchSize CpuDevice::scratch_size(const ScratchShape& shape) {
  if (shape.rows == 0) return {};
  Arena all = Arena::counting(), own = Arena::counting();
  carve(all, shape);
  ScratchShape without_buffers = shape;
  without_buffers.step_buffer = without_buffers.span_buffer = without_buffers.block_buffer = Bytes();
  carve(own, without_buffers);
  return {Mapping::cost(all.used()), std::max(own.largest(), shape.largest_part)};
}

Status CpuDevice::resize_scratch(const ScratchShape& shape) {
  memory_ = Mapping();
  shape_ = {};
  if (shape.rows == 0) return {};
  TRY_ASSIGN(memory_, Mapping::create(scratch_size(shape).total));
  Arena arena(memory_.bytes());
  scratch_ = carve(arena, shape);
  shape_ = shape;
  return {};
}

void CpuDevice::begin(Batch batch, FunctionRef<bool()> goes_on) {
  batch_ = batch;
  goes_on_ = goes_on;
  focus(0, rows_of(batch));
  CHECK(rows_ <= std::max(shape_.rows, shape_.span_rows));
  for (Foresight* foresight : {&near_, &far_.front(), &far_.back()}) foresight->begin_step();
  journal_.clear();
  const bool tries = std::ranges::any_of(batch, [](const Segment& segment) { return segment.kept != nullptr; });
  state_pass_ = tries ? StatePass::kTrial : StatePass::kFinal;
  cache_.begin_step(rows_);
  dense_.begin_step(std::ranges::any_of(batch, [](const Segment& segment) { return segment.logit_rows > 0; }));
  RowPlace* place = scratch_.places;
  for (const Segment& segment : batch) {
    const uint32_t end = segment.context->rows();
    for (uint32_t row = end - static_cast<uint32_t>(segment.tokens.size()); row < end; ++row) {
      *place++ = {segment.context, row, segment.context->position(row)};
    }
  }
}

Status CpuDevice::end() {
  ngrams_.reset();
  return cache_.end_step();
}

void CpuDevice::focus(uint32_t first, uint32_t count) {
  first_row_ = first;
  rows_ = count;
  places_ = scratch_.places + first;
}

Status CpuDevice::lease(uint32_t sublayer) {
  const Profile::Scope waiting(Activity::kDiskWait);
  sublayer_ = sublayer;
  return sublayer < dense_.first_of_head() ? dense_.lease(sublayer) : Status();
}

void CpuDevice::write(std::span<const float> values, DeviceFloats row) {
  CHECK(values.size() == row.size);
  std::ranges::copy(values, host(row).data);
}

void CpuDevice::for_rows(const DeviceFloats& shape, FunctionRef<void(uint32_t)> work) {
  constexpr uint64_t kLeastValuesToShare = 16384;
  if (uint64_t{shape.rows} * shape.heads * shape.size >= kLeastValuesToShare) return pool_.for_each(shape.rows, work);
  for (uint32_t row = 0; row < shape.rows; ++row) work(row);
}

}  // namespace plimsoll

#include "compute/cpu/state_journal.h"

namespace plimsoll {
namespace {

constexpr size_t kMostEntriesPerSublayer = 4;

size_t trial_stride(const JournalShape& shape) { return round_up(shape.largest_state, 16); }

}  // namespace

StateJournal::Room StateJournal::carve(Arena& arena, const JournalShape& shape) {
  return {.entries = arena.take<Entry>(shape.sublayers, kMostEntriesPerSublayer),
          .saved = arena.take<float>(shape.rows, shape.inputs),
          .trials = arena.take<float>(shape.segments, trial_stride(shape))};
}

Bytes StateJournal::bytes_for(const JournalShape& shape) {
  Arena arena = Arena::counting();
  if (shape.segments > 0) carve(arena, shape);
  return Mapping::cost(arena.used());
}

Status StateJournal::resize(const JournalShape& shape) {
  *this = {};
  if (bytes_for(shape) == Bytes()) return {};
  TRY_ASSIGN(memory_, Mapping::create(bytes_for(shape)));
  Arena arena(memory_.bytes());
  room_ = carve(arena, shape);
  shape_ = shape;
  return {};
}

StateJournal::Entry& StateJournal::add(const Inputs& inputs) {
  CHECK(entries_ < shape_.sublayers * kMostEntriesPerSublayer);
  Entry& entry = *new (room_.entries + entries_++) Entry{.inputs = inputs, .saved = room_.saved + saved_};
  for (const DeviceFloats& input : inputs) saved_ += size_t{input.rows} * input.heads * input.size;
  CHECK(saved_ <= shape_.rows * shape_.inputs);  // every block's needs count what it gives these operations
  return entry;
}

float* StateJournal::trial_state(uint32_t nth, size_t floats) const {
  CHECK(nth < shape_.segments && floats <= shape_.largest_state);
  return room_.trials + nth * trial_stride(shape_);
}

}  // namespace plimsoll

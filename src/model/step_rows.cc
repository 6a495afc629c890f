#include "model/step_rows.h"

#include <algorithm>

#include "base/errors.h"

namespace plimsoll {
namespace {

const NgramTable* ngrams_of(const ModelSpec& spec) {
  const auto table_of = [](const Sublayer& sublayer) { return sublayer.block.needs().ngrams; };
  const auto found = std::ranges::find_if(spec.trunk, [&](const Sublayer& each) { return table_of(each) != nullptr; });
  return found != spec.trunk.end() ? table_of(*found) : nullptr;
}

void carry(std::span<CarriedRows> carried, ScratchArena& arena, const CarriedNeed& need) {
  const auto slot = std::ranges::find_if(
      carried, [&](const CarriedRows& each) { return each.name == need.name || each.name.empty(); });
  CHECK(slot != carried.end());
  if (slot->name.empty()) *slot = {need.name, arena.take(need.size)};
  CHECK(slot->rows.size == need.size);
}

void add_needs(ScratchShape& shape, const Needs& needs, uint32_t widest_residual) {
  uint32_t widest = widest_residual;
  for (const StoredMatrix& matrix : needs.matrices) widest = std::max(widest, matrix.columns);
  shape.widest_input = std::max(shape.widest_input, widest);
  shape.most_chosen_rows = std::max(shape.most_chosen_rows, needs.chosen_rows);
  if (needs.experts == nullptr) return;
  const StoredMatrix& down = needs.experts->weights.front().down;
  shape.widest_routed_input = std::max(shape.widest_routed_input, widest);
  shape.expert_choices = std::max(shape.expert_choices, needs.experts->choices());
  shape.experts_used = std::max(shape.experts_used, needs.experts->used);
  shape.expert_width = std::max(shape.expert_width, down.rows);
  shape.expert_hidden_width = std::max(shape.expert_hidden_width, down.columns);
}

}  // namespace

LastingRows::LastingRows(ScratchArena& arena, const ModelSpec& spec)
    : table(ngrams_of(spec)),
      streams(arena.take(spec.streams * spec.width)),
      ngrams(arena.take(table != nullptr ? static_cast<uint32_t>(table->heads.size()) * table->row_size() : 0)) {
  CHECK(spec.ropes.size() <= kMostRopes);
  for (size_t i = 0; i < spec.ropes.size(); ++i)
    rotations[i] = {arena.take(2 * spec.ropes[i].pairs()), spec.ropes[i].style};
  for (uint32_t index = 0; index < spec.sublayer_count(); ++index) {
    for (const CarriedNeed& need : spec.sublayer(index).block.needs().carried) carry(carried, arena, need);
  }
}

LastingRows LastingRows::part(uint32_t first, uint32_t count) const {
  LastingRows part = *this;
  const auto narrow = [&](DeviceFloats& rows) {
    if (rows.rows > 0) rows = rows.take_rows(first, count);
  };
  for (DeviceFloats* rows : {&part.streams, &part.ngrams}) narrow(*rows);
  for (Rotation& rotation : part.rotations) narrow(rotation.angles);
  for (CarriedRows& each : part.carried) narrow(each.rows);
  return part;
}

PassingRows::PassingRows(ScratchArena& arena, const ModelSpec& spec)
    : stream_weights(arena.take(spec.streams > 1 ? (2 + spec.streams) * spec.streams : 0)),
      input(arena.take(spec.width)),
      output(arena.take(spec.width)) {}

uint32_t passing_rows(const ModelSpec& spec, uint32_t chunk, uint32_t span_rows) {
  return std::ranges::any_of(spec.trunk, takes_whole_span) ? span_rows : std::min(chunk, span_rows);
}

ScratchShape scratch_shape(const ModelSpec& spec, uint32_t rows, uint32_t span_rows) {
  ScratchShape shape{.rows = rows, .span_rows = span_rows, .table = spec.embedding, .ngrams = ngrams_of(spec)};
  const auto fit = [&](Bytes& buffer, uint32_t count, FunctionRef<void(ScratchArena&)> carve) {
    ScratchArena arena(BufferId::kBlock, count);
    carve(arena);
    buffer = std::max(buffer, arena.used());
    shape.largest_part = std::max(shape.largest_part, arena.largest());
  };
  shape.widest_input = std::max(spec.streams, spec.drafting ? 2U : 1U) * spec.width;
  const auto lasting = [&](ScratchArena& arena) { static_cast<void>(LastingRows(arena, spec)); };
  const auto passing = [&](ScratchArena& arena) { static_cast<void>(PassingRows(arena, spec)); };
  fit(shape.step_buffer, rows, [&](ScratchArena& arena) {
    lasting(arena);
    passing(arena);
    arena.take(2 * spec.draft_state_size());
  });
  fit(shape.span_buffer, span_rows, lasting);
  fit(shape.step_buffer, passing_rows(spec, rows, span_rows), passing);
  fit(shape.block_buffer, std::min(rows, kMostLogitRows), [&](ScratchArena& arena) { arena.take(spec.vocabulary); });
  fit(shape.block_buffer, spec.drafting ? rows : std::min(rows, 1U),
      [&](ScratchArena& arena) { measure(spec.readout, arena); });
  fit(shape.block_buffer, 1, [&](ScratchArena& arena) { arena.take(spec.draft_state_size()); });
  for (uint32_t index = 0; index < spec.sublayer_count(); ++index) {
    const Sublayer& sublayer = spec.sublayer(index);
    const uint32_t count = takes_whole_span(sublayer) ? std::max(rows, span_rows) : rows;
    fit(shape.block_buffer, count, [&](ScratchArena& arena) { measure(sublayer.residual, arena); });
    fit(shape.block_buffer, count, [&](ScratchArena& arena) { sublayer.block.measure(arena); });
    add_needs(shape, sublayer.block.needs(), spec.streams * spec.width);
  }
  return shape;
}

JournalShape journal_shape(const ModelSpec& spec, uint32_t rows, uint32_t tentative_segments) {
  JournalShape shape{.rows = rows, .segments = tentative_segments};
  for (const Sublayer& sublayer : spec.trunk) {
    const Needs& needs = sublayer.block.needs();
    shape.sublayers += needs.state_inputs > 0 ? 1 : 0;
    shape.inputs += needs.state_inputs;
    shape.largest_state = std::max(shape.largest_state, needs.state_floats);
  }
  return shape;
}

}  // namespace plimsoll

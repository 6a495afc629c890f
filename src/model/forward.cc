#include "model/forward.h"

#include <algorithm>
#include <array>

#include "base/errors.h"

namespace plimsoll {
namespace {

constexpr size_t kMostRopes = 6, kMostCarried = 4;

// A model has at most one.
const NgramTable* ngrams_of(const ModelSpec& spec) {
  const auto table_of = [](const Sublayer& sublayer) { return sublayer.block.needs().ngrams; };
  const auto found = std::ranges::find_if(spec.trunk, [&](const Sublayer& each) { return table_of(each) != nullptr; });
  return found != spec.trunk.end() ? table_of(*found) : nullptr;
}

// The rows that last for a whole step.
struct StepRows {
  StepRows(ScratchArena& arena, const ModelSpec& spec)
      : table(ngrams_of(spec)),
        streams(arena.take(spec.streams * spec.width)),
        stream_weights(arena.take(spec.streams > 1 ? (2 + spec.streams) * spec.streams : 0)),
        ngrams(arena.take(table != nullptr ? static_cast<uint32_t>(table->heads.size()) * table->row_size() : 0)),
        input(arena.take(spec.width)),
        output(arena.take(spec.width)),
        draft_halves(arena.take(spec.drafting ? 2 * spec.width : 0)) {
    CHECK(spec.ropes.size() <= kMostRopes);
    for (size_t i = 0; i < spec.ropes.size(); ++i)
      rotations[i] = {arena.take(2 * spec.ropes[i].pairs()), spec.ropes[i].style};
    for (uint32_t index = 0; index < spec.sublayer_count(); ++index) {
      for (const CarriedNeed& need : spec.sublayer(index).block.needs().carried) carry(arena, need);
    }
  }

  void carry(ScratchArena& arena, const CarriedNeed& need) {
    const auto slot = std::ranges::find_if(
        carried, [&](const CarriedRows& each) { return each.name == need.name || each.name.empty(); });
    CHECK(slot != carried.end());
    if (slot->name.empty()) *slot = {need.name, arena.take(need.size)};
    CHECK(slot->rows.size == need.size);
  }

  const NgramTable* table;
  DeviceFloats streams, stream_weights, ngrams, input, output;
  DeviceFloats draft_halves;  // each row's normed embedding, and the normed state of the row before
  std::array<Rotation, kMostRopes> rotations;
  std::array<CarriedRows, kMostCarried> carried;
};

DeviceFloats carve_logits(ScratchArena& arena, const ModelSpec& spec) { return arena.take(spec.vocabulary); }

void add_needs(ScratchShape& shape, const Needs& needs) {
  for (const StoredMatrix& matrix : needs.matrices) shape.widest_input = std::max(shape.widest_input, matrix.columns);
  shape.most_chosen_rows = std::max(shape.most_chosen_rows, needs.chosen_rows);
  if (needs.experts == nullptr) return;
  const StoredMatrix& down = needs.experts->weights.front().down;
  shape.expert_choices = std::max(shape.expert_choices, needs.experts->choices());
  shape.experts_used = std::max(shape.experts_used, needs.experts->used);
  shape.expert_width = std::max(shape.expert_width, down.rows);
  shape.expert_hidden_width = std::max(shape.expert_hidden_width, down.columns);
}

class Pass {
 public:
  Pass(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch)
      : spec_(spec), layout_(layout), device_(device), batch_(batch), arena_(BufferId::kStep, rows_of(batch)) {}

  Status run(FunctionRef<Status()> sublayers, const Residual& readout, LogitSink sink) {
    device_.begin(batch_);
    Status status = embed();
    if (status.ok()) status = sublayers();
    if (status.ok()) deliver_logits(readout, sink);
    const Status ended = device_.end();
    return status.ok() ? ended : status;
  }

  Status run_trunk(StepProgress progress) {
    const auto count = static_cast<uint32_t>(spec_.trunk.size());
    for (uint32_t index = 0; index < count; ++index) {
      if (!progress(static_cast<float>(index) / static_cast<float>(count))) return cancelled();
      TRY(run_sublayer(index, count));
    }
    if (!spec_.drafting) return {};
    hand_out_states(spec_.readout);
    return fill_draft_context();
  }

  Status run_draft() {
    device_.multiply(rows_.draft_halves, {{spec_.draft->join, rows_.streams}});
    const uint32_t end = spec_.sublayer_count();
    for (auto index = static_cast<uint32_t>(spec_.trunk.size()); index < end; ++index) TRY(run_sublayer(index, end));
    hand_out_states(spec_.draft->readout);
    return {};
  }

 private:
  Step step_between(DeviceFloats streams, DeviceFloats input) const {
    return {.device = device_,
            .batch = batch_,
            .epsilon = spec_.norm_epsilon,
            .rotations = rows_.rotations,
            .all_carried = rows_.carried,
            .input = input,
            .output = rows_.output,
            .streams = streams,
            .stream_weights = rows_.stream_weights.take_rows(0, input.rows),
            .ngrams = rows_.ngrams};
  }

  // The step as a sublayer sees it, with its input read from `streams`.
  Step enter(uint32_t index, DeviceFloats streams) {
    Step step = step_between(streams, rows_.input);
    step.sublayer = index;
    step.context = &layout_.of(index);
    read_input(spec_.sublayer(index).residual, step);
    return step;
  }

  Status run_sublayer(uint32_t index, uint32_t end) {
    const auto streams = [&](uint32_t at) { return at < end && spec_.sublayer(at).block.needs().experts != nullptr; };
    // One sublayer changes the stream little, so while it leaves the disk idle the next one can guess its experts.
    if (!streams(index) && streams(index + 1) && device_.wants_foresight()) {
      spec_.sublayer(index + 1).block.foresee(enter(index + 1, rows_.streams));
    }
    const Sublayer& sublayer = spec_.sublayer(index);
    const Step step = enter(index, rows_.streams);
    TRY(sublayer.block.run(step));
    write_output(sublayer.residual, step);
    return {};
  }

  Status embed() {
    if (rows_.table != nullptr) device_.request_ngrams(*rows_.table, rows_.ngrams);
    for (size_t i = 0; i < spec_.ropes.size(); ++i) device_.fill_angles(spec_.ropes[i], rows_.rotations[i].angles);
    const DeviceFloats first = rows_.streams.take_values(0, spec_.width);
    TRY(device_.look_up(spec_.embedding, first));
    device_.scale(first, spec_.embedding_scale);
    if (spec_.embedding_norm) device_.rms_norm(first, *spec_.embedding_norm, spec_.norm_epsilon, first);
    device_.rescale(first, spec_.embedding_rescaling.bias, spec_.embedding_rescaling.scale);
    for (uint32_t i = 1; i < spec_.streams; ++i)
      device_.copy(first, rows_.streams.take_values(i * spec_.width, spec_.width));
    if (spec_.drafting) take_draft_inputs();
    return {};
  }

  void for_segments(FunctionRef<void(const Segment&, uint32_t first, uint32_t count)> work) const {
    uint32_t first = 0;
    for (const Segment& segment : batch_) {
      const auto count = static_cast<uint32_t>(segment.tokens.size());
      if (count > 0) work(segment, first, count);
      first += count;
    }
  }

  DeviceFloats draft_states() const { return rows_.draft_halves.take_values(spec_.width, spec_.width); }

  void take_draft_inputs() {
    device_.rms_norm(rows_.streams, spec_.draft->embedding_norm, spec_.norm_epsilon,
                     rows_.draft_halves.take_values(0, spec_.width));
    device_.clear(draft_states());
    for_segments([&](const Segment& segment, uint32_t first, uint32_t) {
      if (segment.previous_state.empty()) return;
      const DeviceFloats state = draft_states().take_rows(first, 1);
      device_.write(segment.previous_state, state);
      device_.rms_norm(state, spec_.draft->state_norm, spec_.norm_epsilon, state);
    });
  }

  // Leaves every row's state in the input rows.
  void hand_out_states(const Residual& readout) {
    read_input(readout, step_between(rows_.streams, rows_.input));
    for_segments([&](const Segment& segment, uint32_t first, uint32_t count) {
      const auto wanted = static_cast<uint32_t>(segment.states.size() / spec_.width);
      CHECK(wanted <= count);
      for (uint32_t i = 0; i < wanted; ++i) {
        std::ranges::copy(device_.read(rows_.input.take_rows(first + count - wanted + i, 1)),
                          &segment.states[size_t{i} * spec_.width]);
      }
    });
  }

  // The trunk's stream is still wanted for the logits, so the output rows serve as the draft layer's.
  Status fill_draft_context() {
    for_segments([&](const Segment&, uint32_t first, uint32_t count) {
      if (count == 1) return;
      device_.rms_norm(rows_.input.take_rows(first, count - 1), spec_.draft->state_norm, spec_.norm_epsilon,
                       draft_states().take_rows(first + 1, count - 1));
    });
    device_.multiply(rows_.draft_halves, {{spec_.draft->join, rows_.output}});
    const auto index = static_cast<uint32_t>(spec_.trunk.size());
    return spec_.sublayer(index).block.store(enter(index, rows_.output));
  }

  void deliver_logits(const Residual& readout, LogitSink sink) {
    std::array<uint32_t, kMostLogitRows> segments{}, tokens{};
    uint32_t waiting = 0;
    const auto flush = [&] {
      ScratchArena arena(BufferId::kBlock, waiting);
      const DeviceFloats logits = carve_logits(arena, spec_);
      device_.multiply(rows_.input.take_rows(0, waiting), {{spec_.output_matrix(), logits}});
      device_.divide(logits, spec_.logit_divisor);
      if (spec_.logit_cap > 0) device_.soft_cap(logits, spec_.logit_cap);
      for (uint32_t i = 0; i < waiting; ++i) sink(segments[i], tokens[i], device_.read(logits.take_rows(i, 1)));
      waiting = 0;
    };
    for_segments([&](const Segment& segment, uint32_t first, uint32_t count) {
      for (uint32_t token = count - segment.logit_rows; token < count; ++token) {
        read_input(readout, step_between(rows_.streams.take_rows(first + token, 1), rows_.input.take_rows(waiting, 1)));
        segments[waiting] = static_cast<uint32_t>(&segment - batch_.data());
        tokens[waiting] = token;
        if (++waiting == kMostLogitRows) flush();
      }
    });
    if (waiting > 0) flush();
  }

  const ModelSpec& spec_;
  const PageLayout& layout_;
  Device& device_;
  Batch batch_;
  ScratchArena arena_;
  StepRows rows_{arena_, spec_};
};

}  // namespace

ScratchShape scratch_shape(const ModelSpec& spec, uint32_t rows) {
  ScratchArena step(BufferId::kStep, rows);
  const StepRows step_rows(step, spec);
  ScratchShape shape{.rows = rows,
                     .step_buffer = step.used(),
                     .largest_part = step.largest(),
                     .widest_input = std::max(step_rows.streams.size, step_rows.draft_halves.size),
                     .table = spec.embedding,
                     .ngrams = step_rows.table};
  const auto fit = [&](uint32_t count, FunctionRef<void(ScratchArena&)> carve) {
    ScratchArena arena(BufferId::kBlock, count);
    carve(arena);
    shape.block_buffer = std::max(shape.block_buffer, arena.used());
    shape.largest_part = std::max(shape.largest_part, arena.largest());
  };
  fit(std::min(rows, kMostLogitRows), [&](ScratchArena& arena) { carve_logits(arena, spec); });
  fit(std::min(rows, 1U), [&](ScratchArena& arena) { measure(spec.readout, arena); });
  for (uint32_t index = 0; index < spec.sublayer_count(); ++index) {
    const Sublayer& sublayer = spec.sublayer(index);
    fit(rows, [&](ScratchArena& arena) { measure(sublayer.residual, arena); });
    fit(rows, [&](ScratchArena& arena) { sublayer.block.measure(arena); });
    add_needs(shape, sublayer.block.needs());
  }
  return shape;
}

Status forward(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, StepProgress progress,
               LogitSink sink) {
  Pass pass(spec, layout, device, batch);
  return pass.run([&] { return pass.run_trunk(progress); }, spec.readout, sink);
}

Status draft(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, LogitSink sink) {
  CHECK(spec.drafting && rows_of(batch) == batch.size());
  Pass pass(spec, layout, device, batch);
  return pass.run([&] { return pass.run_draft(); }, spec.draft->readout, sink);
}

}  // namespace plimsoll

#include "model/forward.h"

#include <algorithm>
#include <array>

#include "base/errors.h"

namespace plimsoll {
namespace {

class Pass {
 public:
  // With a `chunk`, it is a span.
  Pass(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, uint32_t chunk = 0)
      : spec_(spec),
        layout_(layout),
        device_(device),
        batch_(batch),
        count_(rows_of(batch)),
        chunk_(chunk > 0 ? chunk : count_),
        step_arena_(BufferId::kStep, passing_rows(spec, chunk_, count_)),
        span_arena_(BufferId::kSpan, count_),
        rows_(chunk > 0 ? span_arena_ : step_arena_, spec),
        passing_(step_arena_, spec) {}

  Status run_trunk(SpanCursor& at, StepProgress progress, FunctionRef<bool()> pauses, LogitSink sink) {
    const auto sublayers = static_cast<uint32_t>(spec_.trunk.size());
    const auto goes_on = [&] {
      const float within = static_cast<float>(at.row) / static_cast<float>(count_);
      return progress((static_cast<float>(at.sublayer) + within) / static_cast<float>(sublayers));
    };
    return on_device(goes_on, [&]() -> Status {
      if (at.sublayer == 0 && at.row == 0) TRY(embed());
      while (at.sublayer < sublayers) {
        if (!goes_on()) return cancelled();
        const uint32_t count = takes_whole_span(spec_.trunk[at.sublayer]) ? count_ : std::min(chunk_, count_ - at.row);
        TRY(run_sublayer(at.sublayer, sublayers, at.row, count));
        at.row = (at.row + count) % count_;
        if (at.row == 0) ++at.sublayer;
        if (at.sublayer < sublayers && pauses()) return {};
      }
      at.finished = true;
      if (spec_.drafting) TRY(fill_draft_context());
      TRY(deliver_logits(spec_.readout, sink));
      return spec_.drafting ? hand_out_states(spec_.readout) : Status();
    });
  }

  Status run_draft(LogitSink sink) {
    return on_device([] { return true; },
                     [&]() -> Status {
                       fill_angles();
                       TRY_ASSIGN(rows_.streams, join_for_draft(0, take_draft_halves()));
                       const uint32_t end = spec_.sublayer_count();
                       for (auto index = static_cast<uint32_t>(spec_.trunk.size()); index < end; ++index)
                         TRY(run_sublayer(index, end, 0, count_));
                       TRY(hand_out_states(spec_.draft->readout));
                       return deliver_logits(spec_.draft->readout, sink);
                     });
  }

 private:
  bool is_span() const { return rows_.streams.buffer == BufferId::kSpan; }

  Status on_device(FunctionRef<bool()> goes_on, FunctionRef<Status()> work) {
    device_.begin(batch_, goes_on);
    const Status status = work();
    const Status ended = device_.end();
    if (status.ok() && ended.ok()) device_.commit_states();
    return status.ok() ? ended : status;
  }

  // It points into `rows`.
  Step step_on(const LastingRows& rows, uint32_t first_input = 0) const {
    const uint32_t count = rows.streams.rows;
    return {.device = device_,
            .batch = batch_,
            .epsilon = spec_.norm_epsilon,
            .rotations = rows.rotations,
            .all_carried = rows.carried,
            .input = passing_.input.take_rows(first_input, count),
            .output = passing_.output.take_rows(0, count),
            .streams = rows.streams,
            .stream_weights = passing_.stream_weights.take_rows(0, count),
            .ngrams = rows.ngrams};
  }

  // The step as a sublayer sees it, with its input read.
  Step enter(uint32_t index, const LastingRows& rows) {
    Step step = step_on(rows);
    step.sublayer = index;
    step.context = &layout_.of(index);
    read_input(spec_.sublayer(index).residual, step);
    return step;
  }

  // A sublayer changes the stream little, so the next with experts can guess them while the disk would be idle.
  void foresee(uint32_t index, uint32_t end, const LastingRows& rows) {
    const auto routes = [&](uint32_t at) { return at < end && spec_.sublayer(at).block.needs().experts != nullptr; };
    const uint32_t next = index + (routes(index) ? 2 : 1);
    if (!routes(next) || (routes(index) && !can_be_read_early(spec_.sublayer(next).residual))) return;
    if (device_.wants_foresight(next)) spec_.sublayer(next).block.foresee(enter(next, rows));
  }

  Status run_sublayer(uint32_t index, uint32_t end, uint32_t first, uint32_t count) {
    TRY(device_.lease(index));
    device_.focus(first, count);
    const LastingRows rows = rows_.part(first, count);
    if (!is_span()) foresee(index, end, rows);
    const Sublayer& sublayer = spec_.sublayer(index);
    const Step step = enter(index, rows);
    TRY(sublayer.block.run(step));
    write_output(sublayer.residual, step);
    return {};
  }

  void fill_angles() {
    for (size_t i = 0; i < spec_.ropes.size(); ++i) device_.fill_angles(spec_.ropes[i], rows_.rotations[i].angles);
  }

  Status embed() {
    if (rows_.table != nullptr) device_.request_ngrams(*rows_.table, rows_.ngrams);
    fill_angles();
    const DeviceFloats first = rows_.streams.take_values(0, spec_.width);
    TRY(device_.look_up(spec_.embedding, first));
    device_.scale(first, spec_.embedding_scale);
    if (spec_.embedding_norm) device_.rms_norm(first, *spec_.embedding_norm, spec_.norm_epsilon, first);
    device_.rescale(first, spec_.embedding_rescaling.bias, spec_.embedding_rescaling.scale);
    for (uint32_t i = 1; i < spec_.streams; ++i)
      device_.copy(first, rows_.streams.take_values(i * spec_.width, spec_.width));
    return is_span() ? device_.await_ngrams() : Status();  // no read outlasts a pause
  }

  void for_segments(FunctionRef<void(const Segment&, uint32_t first, uint32_t count)> work) const {
    uint32_t first = 0;
    for (const Segment& segment : batch_) {
      const auto count = static_cast<uint32_t>(segment.tokens.size());
      if (count > 0) work(segment, first, count);
      first += count;
    }
  }

  // Valid until the input rows are used again.
  DeviceFloats draft_states(const Residual& readout, uint32_t first, uint32_t count) {
    const Step step = step_on(rows_.part(first, count));
    if (spec_.draft->streams > 1) return step.streams;
    read_input(readout, step);
    return step.input;
  }

  Status hand_out_states(const Residual& readout) {
    Status status;
    for_segments([&](const Segment& segment, uint32_t first, uint32_t) {
      if (segment.draft_state.empty() || segment.kept_rows() == 0) return;
      const Result<std::span<const float>> state =
          device_.read(draft_states(readout, first + segment.kept_rows() - 1, 1));
      if (state.ok()) std::ranges::copy(*state, segment.draft_state.begin());
      if (!state.ok()) status = state.error();
    });
    return status;
  }

  // For each row of a chunk and each stream: room for the embedding and the state.
  DeviceFloats take_draft_halves() {
    if (is_span()) {
      step_arena_ = ScratchArena(BufferId::kStep, chunk_);
      passing_ = PassingRows(step_arena_, spec_);
    }
    return step_arena_.take(2 * spec_.draft_state_size());
  }

  // The draft layer's streams for the rows in focus, which begin at `first`. They take the start of `halves`.
  Result<DeviceFloats> join_for_draft(uint32_t first, DeviceFloats halves) {
    const DraftSpec& draft = *spec_.draft;
    const uint32_t width = spec_.width, count = halves.rows;
    const DeviceFloats pairs = halves.as_heads(2 * width), states = pairs.take_values(width, width);
    const auto take_states = [&](DeviceFloats from, uint32_t row) {
      device_.rms_norm(from.as_heads(width), draft.state_norm, spec_.norm_epsilon, states.take_rows(row, from.rows));
    };
    device_.clear(halves);
    for_segments([&](const Segment& segment, uint32_t begin, uint32_t length) {
      if (begin >= first && begin < first + count && !segment.draft_state.empty()) {
        const DeviceFloats given = ScratchArena(BufferId::kBlock, 1).take(spec_.draft_state_size());
        device_.write(segment.draft_state, given);
        take_states(given, begin - first);
      }
      const uint32_t from = std::max(begin + 1, first), to = std::min(begin + length, first + count);
      if (from < to) take_states(draft_states(spec_.readout, from - 1, to - from), from - first);
    });
    const DeviceFloats joined = passing_.output.take_rows(0, count), other = passing_.input.take_rows(0, count);
    TRY(device_.look_up(spec_.embedding, joined));
    device_.rms_norm(joined.repeated(draft.streams), draft.embedding_norm, spec_.norm_epsilon,
                     pairs.take_values(0, width));
    for (uint32_t i = 0; i < draft.streams; ++i) {
      device_.multiply(halves.take_values(2 * i * width, draft.join.columns), {{draft.join, joined}});
      if (draft.join_state.present()) {
        device_.multiply(halves.take_values((2 * i + 1) * width, width), {{draft.join_state, other}});
        device_.add(other, 1, joined);
      }
      device_.copy(joined, halves.take_values(i * width, width));
    }
    return halves.take_values(0, spec_.draft_state_size());
  }

  Status fill_draft_context() {
    const auto index = static_cast<uint32_t>(spec_.trunk.size());
    const DeviceFloats halves = take_draft_halves();
    for (uint32_t first = 0; first < count_; first += chunk_) {
      const uint32_t count = std::min(chunk_, count_ - first);
      device_.focus(first, count);
      LastingRows rows = rows_.part(first, count);
      TRY_ASSIGN(rows.streams, join_for_draft(first, halves.take_rows(0, count)));
      TRY(spec_.sublayer(index).block.store(enter(index, rows)));
    }
    return {};
  }

  Result<DeviceFloats> apply_head(DeviceFloats states) {
    const DeviceFloats logits = ScratchArena(BufferId::kBlock, states.rows).take(spec_.vocabulary);
    TRY(device_.multiply_by_head(states, spec_.output_matrix(), logits));
    device_.divide(logits, spec_.logit_divisor);
    if (spec_.logit_cap > 0) device_.soft_cap(logits, spec_.logit_cap);
    return logits;
  }

  Status deliver_logits(const Residual& readout, LogitSink sink) {
    std::array<uint32_t, kMostLogitRows> segments{}, tokens{};
    uint32_t waiting = 0, first = 0;
    const auto flush = [&]() -> Status {
      const DeviceFloats states = passing_.input.take_rows(0, waiting);
      TRY_ASSIGN(const DeviceFloats logits, spec_.pooling ? states : apply_head(states));
      for (uint32_t i = 0; i < waiting; ++i) {
        TRY_ASSIGN(const std::span<const float> row, device_.read(logits.take_rows(i, 1)));
        sink(segments[i], tokens[i], row);
      }
      waiting = 0;
      return {};
    };
    for (const Segment& segment : batch_) {
      const auto count = static_cast<uint32_t>(segment.tokens.size());
      for (uint32_t token = count - segment.logit_rows; token < count; ++token) {
        read_input(readout, step_on(rows_.part(first + token, 1), waiting));
        segments[waiting] = static_cast<uint32_t>(&segment - batch_.data());
        tokens[waiting] = token;
        if (++waiting == std::min(kMostLogitRows, chunk_)) TRY(flush());
      }
      first += count;
    }
    return waiting > 0 ? flush() : Status();
  }

  const ModelSpec& spec_;
  const PageLayout& layout_;
  Device& device_;
  Batch batch_;
  uint32_t count_, chunk_;
  ScratchArena step_arena_, span_arena_;
  LastingRows rows_;
  PassingRows passing_;
};

}  // namespace

Status forward(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, StepProgress progress,
               LogitSink sink) {
  SpanCursor cursor;
  return Pass(spec, layout, device, batch).run_trunk(cursor, progress, [] { return false; }, sink);
}

Status forward_span(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, SpanCursor& cursor,
                    StepProgress progress, FunctionRef<bool()> pauses, LogitSink sink) {
  CHECK(cursor.chunk > 0 && !cursor.finished);
  return Pass(spec, layout, device, batch, cursor.chunk).run_trunk(cursor, progress, pauses, sink);
}

Status draft(const ModelSpec& spec, const PageLayout& layout, Device& device, Batch batch, LogitSink sink) {
  CHECK(spec.drafting && rows_of(batch) == batch.size());
  return Pass(spec, layout, device, batch).run_draft(sink);
}

}  // namespace plimsoll

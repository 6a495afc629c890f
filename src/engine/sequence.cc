#include "plimsoll/sequence.h"

#include <algorithm>
#include <array>

#include "base/rounding.h"
#include "engine/engine_parts.h"
#include "model/shift.h"

namespace plimsoll {
namespace {

bool is_stateful(const Sequence::Parts& sequence) { return sequence.engine.runner->memory().pages().stateful(); }

Error cannot_go_back(std::string_view edit) {
  return bad_usage(
      "{} is not possible with this model: its recurrent state or sliding windows cannot be edited or cut back. Keep a "
      "fork of the point that you need, or clear the sequence and feed its tokens again",
      edit);
}

Status check_positions(Positions positions) {
  if (positions.begin >= 0 && positions.begin <= positions.end) return {};
  return bad_usage("positions from {} to {} are no range; both must be at least 0, and in order", positions.begin,
                   positions.end);
}

// Makes these pages the sequence's own, for an edit that then cannot fail.
Status prepare_edit(Sequence::Parts& sequence, std::span<const size_t> pages) {
  PageTable& context = sequence.context;
  const auto copies = std::ranges::count_if(pages, [&](size_t page) { return is_shared(context.pages()[page]); });
  if (copies > 0) TRY(make_room_for_caller(sequence.engine, static_cast<size_t>(copies)));
  for (const size_t page : pages) TRY(context.own(page));
  return context.fetch();
}

Status reposition(Sequence::Parts& sequence, Positions range, FunctionRef<int64_t(int64_t)> moved) {
  TRY(check_positions(range));
  const Runner& runner = *sequence.engine.runner;
  if (is_stateful(sequence)) return cannot_go_back("changing positions");
  const PageTable& context = sequence.context;
  const auto target = [&](uint32_t row) {
    return range.contains(context.position(row)) ? moved(context.position(row)) : context.position(row);
  };
  std::vector<size_t> pages;
  for (uint32_t row = 0; row < context.rows(); ++row) {
    if (target(row) == context.position(row)) continue;
    if (target(row) < 0 || target(row) > Sequence::kLastPosition) {
      return bad_usage("this would move position {} to {}, and positions lie between 0 and {}; remove that token first",
                       context.position(row), target(row), Sequence::kLastPosition);
    }
    if (pages.empty() || pages.back() != row / kPageRows) pages.push_back(row / kPageRows);
  }
  RowShifter shifter(runner.spec(), runner.layout(), runner.weights());
  TRY(prepare_edit(sequence, pages));
  for (const size_t page : pages) {
    const auto first = static_cast<uint32_t>(page * kPageRows);
    const uint32_t rows = std::min(kPageRows, context.rows() - first);
    std::array<int32_t, kPageRows> positions{};
    for (uint32_t row = 0; row < rows; ++row) positions[row] = static_cast<int32_t>(target(first + row));
    shifter.shift(context.pages()[page], std::span(positions).first(rows));
  }
  sequence.find_next_position();
  return {};
}

}  // namespace

Status make_room_for_caller(Engine::Parts& engine, size_t pages) {
  TRY(check_room_for_caller(engine, pages));
  return engine.runner->memory().provide({.pages = pages});
}

void Sequence::Parts::find_next_position() {
  next_position = 0;
  for (uint32_t row = 0; row < context.rows(); ++row)
    next_position = std::max(next_position, context.position(row) + 1);
}

Sequence Engine::new_sequence() {
  return Sequence(
      std::make_unique<Sequence::Parts>(parts_, *parts_, PageTable(parts_->runner->memory().pages(), Holder::kCaller)));
}

Sequence::Sequence(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Sequence::Sequence(Sequence&&) noexcept = default;
Sequence& Sequence::operator=(Sequence&&) noexcept = default;
Sequence::~Sequence() = default;

Sequence Sequence::fork() const {
  const PageTable& context = parts_->context;
  return Sequence(std::make_unique<Parts>(parts_->owner, parts_->engine, context.share(context.rows(), Holder::kCaller),
                                          parts_->next_position));
}

void Sequence::clear() {
  parts_->context.truncate(0);
  parts_->next_position = 0;
}

Status Sequence::truncate(uint32_t count) {
  if (is_stateful(*parts_) && count > 0 && count < tokens()) return cannot_go_back("dropping some of the tokens");
  parts_->context.truncate(count);
  parts_->find_next_position();
  return {};
}

// The rows that stay close up in their order, so no page has holes.
Status Sequence::remove(Positions positions) {
  TRY(check_positions(positions));
  const PageTable& context = parts_->context;
  const auto end_of_run = [&](uint32_t row, bool removed) {
    while (row < context.rows() && positions.contains(context.position(row)) == removed) ++row;
    return row;
  };
  const uint32_t untouched = end_of_run(0, false);
  uint32_t kept = untouched;
  for (uint32_t row = untouched; row < context.rows(); ++row) kept += positions.contains(context.position(row)) ? 0 : 1;

  if (kept > untouched && !is_stateful(*parts_)) {
    const std::vector<RowPlane> planes = planes_of(parts_->engine.runner->spec(), parts_->engine.runner->layout());
    std::vector<size_t> pages;
    for (size_t page = untouched / kPageRows; page < divide_up(kept, kPageRows); ++page) pages.push_back(page);
    TRY(prepare_edit(*parts_, pages));
    for (uint32_t to = untouched, end = untouched; to < kept;) {
      const uint32_t from = end_of_run(end, true);
      end = end_of_run(from, false);
      move_rows(planes, context, from, to, end - from);
      to += end - from;
    }
  }
  return truncate(kept);
}

Status Sequence::shift(Positions positions, int32_t distance) {
  return reposition(*parts_, positions, [&](int64_t position) { return position + distance; });
}

Status Sequence::divide(Positions positions, int32_t divisor) {
  if (divisor < 1) return bad_usage("positions cannot be divided by {}; the divisor must be at least 1", divisor);
  return reposition(*parts_, positions, [&](int64_t position) { return position / divisor; });
}

bool Sequence::can_shift() const { return !is_stateful(*parts_); }

uint32_t Sequence::tokens() const { return parts_->context.rows(); }

std::optional<int32_t> Sequence::least_position() const {
  if (tokens() == 0) return std::nullopt;
  int32_t least = kNoPosition;
  for (uint32_t row = 0; row < tokens(); ++row) least = std::min(least, parts_->context.position(row));
  return least;
}

std::optional<int32_t> Sequence::greatest_position() const {
  return tokens() == 0 ? std::nullopt : std::optional(parts_->next_position - 1);
}

SequenceMemory Sequence::memory() const {
  const Runner& runner = *parts_->engine.runner;
  const std::span<std::byte* const> pages = parts_->context.pages();
  SequenceMemory memory;
  const auto add = [&](std::byte* page) {
    (is_shared(page) ? memory.shared : memory.own) += runner.layout().page_bytes() * header_of(page).size_in_pages;
  };
  std::ranges::for_each(pages, add);
  std::ranges::for_each(parts_->context.state_pages(), add);
  memory.state = runner.layout().window().kv_bytes * parts_->context.window_pages().size();
  if (parts_->context.state_block() != nullptr) memory.state += runner.layout().state_bytes();
  memory.headers = memory.total() - memory.state;
  const std::array by_kind{&memory.keys, &memory.values, &memory.latents, &memory.indexer_keys};
  for (const RowPlane& plane : planes_of(runner.spec(), runner.layout())) {
    const Bytes bytes = Bytes(plane.bytes()) * pages.size();
    *by_kind[static_cast<size_t>(plane.kind)] += bytes;
    memory.headers -= bytes;
  }
  return memory;
}

void keep_only(std::span<Sequence> sequences, const Sequence& kept) {
  for (Sequence& sequence : sequences) {
    if (&sequence != &kept) sequence.clear();
  }
}

}  // namespace plimsoll

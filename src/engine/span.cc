#include "engine/span.h"

#include <algorithm>

#include "base/search.h"

namespace plimsoll {
namespace {

// With fewer rows at a time, products wait for memory.
constexpr uint32_t kEfficientRows = 32;

}  // namespace

uint32_t most_step_rows(const MemoryPool& memory, uint32_t limit, NeedOfRows need_of_rows,
                        FunctionRef<bool(const MemoryNeed&)> fits) {
  const Bytes spared = memory.dense_to_spare(need_of_rows(std::min(limit, kEfficientRows)));
  return largest_that(limit, [&](uint32_t rows) {
    MemoryNeed need = need_of_rows(rows);
    if (!fits(need)) return false;
    need.other += spared;
    return spared == Bytes() || memory.can_provide(need);
  });
}

// Length comes first, since it saves reading. The chunk then takes half of what is left, and weights keep the rest.
std::optional<SpanShape> choose_span(const Runner& runner, uint32_t wanted, NeedOfRows need_of_rows) {
  const MemoryPool& memory = runner.memory();
  wanted = std::min(wanted, runner.plan().span);
  const bool streams = memory.streams() || runner.spec().gpu.streams_experts;
  if (wanted < 2 || memory.holds_scratch() || !streams) return std::nullopt;
  const uint32_t ordinary = largest_that(std::min(wanted, runner.chunk()),
                                         [&](uint32_t rows) { return memory.can_provide(need_of_rows(rows)); });
  const auto fits = [&](uint32_t chunk, uint32_t rows) {
    return memory.can_provide({.rows = chunk, .pages = need_of_rows(rows).pages, .span = rows});
  };
  const uint32_t least_chunk = std::clamp(ordinary / 4, 1U, kEfficientRows);
  const uint32_t rows = largest_that(wanted, [&](uint32_t candidate) { return fits(least_chunk, candidate); });
  if (rows <= ordinary) return std::nullopt;
  return SpanShape{
      rows, std::max(least_chunk, largest_that(ordinary, [&](uint32_t chunk) { return fits(2 * chunk, rows); }))};
}

Result<std::unique_ptr<Span>> Span::begin(Runner& runner, std::span<const Work> work, uint32_t chunk) {
  std::unique_ptr<Span> span(new Span(runner, chunk));
  TRY(runner.begin_span(work, chunk, span->segments_));
  runner.memory().hold_scratch(true);
  return span;
}

}  // namespace plimsoll

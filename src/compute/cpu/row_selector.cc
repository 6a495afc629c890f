#include "compute/cpu/row_selector.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>

namespace plimsoll {
namespace {

uint32_t rows_seen(const KeyRows& keys, const RowPlace& place) { return (place.row + 1) / keys.run; }

}  // namespace

RowSelector RowSelector::carve(Arena& arena, uint32_t rows, uint32_t top_k) {
  const uint32_t slots = top_k == 0 ? 0 : std::min(rows, kTokensAtOnce);
  RowSelector selector;
  selector.most_top_k_ = top_k;
  selector.scores_ = HostRows::carve(arena, slots, kWindowRows);
  selector.candidates_ = arena.take<Candidate>(slots, top_k + kWindowRows);
  return selector;
}

void RowSelector::select(ThreadPool& pool, const KeyRows& keys, std::span<const RowPlace> places,
                         const IndexerQueries& queries, const ChosenRows& chosen) const {
  CHECK(chosen.top_k <= most_top_k_);
  std::array<uint32_t, kTokensAtOnce> tokens{};
  size_t count = 0;
  for (uint32_t token = 0; token < places.size(); ++token) {
    chosen.count(token) = 0;
    if (rows_seen(keys, places[token]) > chosen.top_k) tokens[count++] = token;
    if (count == 0 || (count < tokens.size() && token + 1 < places.size())) continue;
    select_some(pool, keys, places, queries, std::span(tokens).first(count), chosen);
    count = 0;
  }
}

void RowSelector::select_some(ThreadPool& pool, const KeyRows& keys, std::span<const RowPlace> places,
                              const IndexerQueries& queries, std::span<const uint32_t> tokens,
                              const ChosenRows& chosen) const {
  constexpr uint32_t kTaskRows = 256, kTasksPerWindow = kWindowRows / kTaskRows;
  const auto slots = static_cast<uint32_t>(tokens.size());
  uint32_t longest = 0;
  for (const uint32_t token : tokens) longest = std::max(longest, rows_seen(keys, places[token]));

  for (uint32_t window = 0; window < longest; window += kWindowRows) {
    const uint32_t tasks = std::min(kTasksPerWindow, divide_up(longest - window, kTaskRows));
    pool.for_each(slots * tasks, [&](uint32_t task) {
      const uint32_t slot = task % slots, token = tokens[slot], at = task / slots * kTaskRows;
      const uint32_t rows = rows_seen(keys, places[token]);
      if (window + at >= rows) return;
      const float* weights = queries.weights.data != nullptr ? queries.weights[token] : nullptr;
      score_rows(keys, places[token].context->pages(), {queries.values[token], weights, queries.heads}, window + at,
                 {scores_[slot] + at, std::min(kTaskRows, rows - window - at)});
    });
    pool.for_each(slots, [&](uint32_t slot) {
      uint32_t& kept = chosen.count(tokens[slot]);
      kept = merge_window(keys, places[tokens[slot]], window, slot, kept, chosen.top_k);
    });
  }
  pool.for_each(slots, [&](uint32_t slot) {
    const std::span rows = chosen[tokens[slot]];
    std::ranges::transform(std::span(candidates_of(slot), rows.size()), rows.begin(), &Candidate::row);
    std::ranges::sort(rows);
  });
}

// Returns how many candidates are kept. Once they are top_k, the last is the worst.
uint32_t RowSelector::merge_window(const KeyRows& keys, const RowPlace& place, uint32_t first_row, uint32_t slot,
                                   uint32_t kept, uint32_t top_k) const {
  constexpr float kWorst = -std::numeric_limits<float>::infinity();
  Candidate* candidates = candidates_of(slot);
  const float least = kept == top_k ? candidates[kept - 1].score : kWorst;
  const uint32_t end = std::min(rows_seen(keys, place), first_row + kWindowRows);
  for (uint32_t row = first_row; row < end; ++row) {
    const float score = scores_[slot][row - first_row];
    if (score < least) continue;
    const int32_t position = place.context->position(row * keys.run);
    // NaN, from broken weights, would leave the candidates without an order.
    if (position <= place.position) candidates[kept++] = {std::isnan(score) ? kWorst : score, position, row};
  }
  if (kept < top_k) return kept;
  std::nth_element(candidates, candidates + top_k - 1, candidates + kept, [](const Candidate& a, const Candidate& b) {
    return a.score != b.score ? a.score > b.score : std::tie(a.position, a.row) < std::tie(b.position, b.row);
  });
  return top_k;
}

}  // namespace plimsoll

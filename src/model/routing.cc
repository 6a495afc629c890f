#include "model/routing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace plimsoll {

void choose_experts(const MoeSpec& moe, const float* logits, Route* routes) {
  const auto experts = static_cast<uint32_t>(moe.experts.size());
  uint32_t chosen = 0;
  for (uint32_t expert = 0; expert < experts; ++expert) {
    uint32_t place = chosen;
    while (place > 0 && logits[expert] > routes[place - 1].weight) --place;
    if (place == moe.experts_used) continue;
    chosen = std::min(chosen + 1, moe.experts_used);
    std::copy_backward(routes + place, routes + chosen - 1, routes + chosen);
    routes[place] = {expert, logits[expert]};
  }

  const float highest = routes[0].weight;
  float total = 0;
  for (Route& route : std::span(routes, chosen)) {
    route.weight = std::exp(route.weight - highest);
    if (moe.renormalize) total += route.weight;
  }
  for (uint32_t expert = 0; !moe.renormalize && expert < experts; ++expert) total += std::exp(logits[expert] - highest);
  for (Route& route : std::span(routes, chosen)) route.weight /= total;
}

RouteTable RouteTable::carve(Arena& arena, uint32_t rows, uint32_t experts, uint32_t experts_used) {
  RouteTable table;
  table.routes_ = arena.take<Route>(rows, experts_used);
  table.route_slots_ = arena.take<uint32_t>(rows, experts_used);
  table.slot_rows_ = arena.take<uint32_t>(rows, experts_used);
  table.first_slots_ = arena.take<uint32_t>(experts + 2);
  table.demands_ = arena.take<ExpertDemand>(experts);
  return table;
}

std::span<const ExpertDemand> RouteTable::group(const MoeSpec& moe, uint32_t rows) {
  const auto experts = static_cast<uint32_t>(moe.experts.size());
  // A counting sort. Counts sit two places on and cursors one, so that the cursors end as the next experts' starts.
  std::fill_n(first_slots_, experts + 2, 0);
  for (const Route& route : std::span(routes_, size_t{rows} * moe.experts_used)) ++first_slots_[route.expert + 2];
  std::partial_sum(first_slots_, first_slots_ + experts + 2, first_slots_);
  for (uint32_t expert = 0; expert < experts; ++expert) demands_[expert] = {expert, 0};

  for (uint32_t row = 0; row < rows; ++row) {
    const std::span routes(routes_of(row, moe), moe.experts_used);
    std::ranges::sort(routes, {}, &Route::expert);
    const float use = ExpertUsage::weight_after(rows - 1 - row);
    for (const Route& route : routes) {
      const uint32_t slot = first_slots_[route.expert + 1]++;
      route_slots_[&route - routes_] = slot;
      slot_rows_[slot] = row;
      demands_[route.expert].weight += use;
    }
  }
  const auto unused = [&](const ExpertDemand& demand) { return rows_of(demand.expert).empty(); };
  return {demands_, std::remove_if(demands_, demands_ + experts, unused)};
}

}  // namespace plimsoll

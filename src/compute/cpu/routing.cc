#include "compute/cpu/routing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/portable_math.h"
#include "compute/cpu/scalars.h"

namespace plimsoll {
namespace {

constexpr float kWorst = -std::numeric_limits<float>::infinity();

// For a router without a softmax.
float own_score(const Experts& experts, float logit) {
  return experts.score == RouterScore::kSigmoid ? sigmoid_of(logit) : std::sqrt(softplus(logit));
}

// Fills `best` with the indices and values of the highest merits, highest first.
void find_best(std::span<const float> merits, std::span<Route> best) {
  size_t found = 0;
  for (uint32_t index = 0; index < merits.size(); ++index) {
    size_t place = found;
    while (place > 0 && merits[index] > best[place - 1].weight) --place;
    if (place == best.size()) continue;
    found = std::min(found + 1, best.size());
    std::copy_backward(best.data() + place, best.data() + found - 1, best.data() + found);
    best[place] = {index, merits[index]};
  }
}

void rule_out_weak_groups(const Experts& experts, std::span<float> merits) {
  const size_t size = merits.size() / experts.groups;
  std::array<float, kMostExpertGroups> group_merits{};
  for (size_t group = 0; group < experts.groups; ++group) {
    std::array<Route, 2> leaders{};
    find_best(merits.subspan(group * size, size), leaders);
    group_merits[group] = leaders[0].weight + (experts.score == RouterScore::kSigmoid ? leaders[1].weight : 0);
  }
  std::array<Route, kMostExpertGroups> ranking{};
  find_best(std::span(group_merits).first(experts.groups), std::span(ranking).first(experts.groups));
  for (size_t place = experts.groups_used; place < experts.groups; ++place) {
    std::ranges::fill(merits.subspan(ranking[place].expert * size, size), kWorst);
  }
}

// Each of these sets the weights but for a common divisor, which it returns.
float weigh_by_softmax(const Experts& experts, std::span<const float> logits, std::span<Route> routes) {
  const float highest = routes[0].weight;
  float total = 0;
  for (Route& route : routes) {
    route.weight = portable::exp(route.weight - highest);
    total += route.weight;
  }
  if (experts.renormalize) return total;
  total = 0;
  for (const float logit : logits) total += portable::exp(logit - highest);
  return total;
}

float weigh_by_own_scores(const Experts& experts, std::span<const float> logits, std::span<Route> routes) {
  float total = 1e-20F;  // every score may be zero
  for (Route& route : routes) {
    route.weight = own_score(experts, logits[route.expert]);
    total += route.weight;
  }
  return experts.renormalize ? total : 1;
}

// The bias joins the scores themselves, so here they must all be known before choosing.
void choose_by_biased_softmax(std::span<const float> logits, const float* bias, std::span<float> merits,
                              std::span<Route> routes) {
  const float highest = std::ranges::max(logits);
  float total = 0;
  for (const float logit : logits) total += portable::exp(logit - highest);
  const auto score_of = [&](size_t choice) { return portable::exp(logits[choice] - highest) / total; };
  for (size_t choice = 0; choice < logits.size(); ++choice) merits[choice] = score_of(choice) + bias[choice];
  find_best(merits, routes);
  for (Route& route : routes) route.weight = score_of(route.expert);
}

}  // namespace

void choose_experts(const Experts& experts, const float* logits, const float* bias, Route* routes) {
  const bool softmax = experts.score == RouterScore::kSoftmax;
  float storage[kMostExperts + 1];
  const std::span merits(storage, experts.choices());
  const std::span chosen(routes, experts.used);
  if (softmax && bias != nullptr) return choose_by_biased_softmax({logits, merits.size()}, bias, merits, chosen);
  for (size_t expert = 0; expert < merits.size(); ++expert) {
    merits[expert] =
        softmax ? logits[expert] : own_score(experts, logits[expert]) + (bias != nullptr ? bias[expert] : 0);
  }
  if (experts.groups_used < experts.groups) rule_out_weak_groups(experts, merits);
  find_best(merits, chosen);
  const float total = (softmax ? weigh_by_softmax : weigh_by_own_scores)(experts, {logits, merits.size()}, chosen);
  for (Route& route : chosen) route.weight = route.weight / total * experts.weight_scale;
}

void assign_experts(const Experts& experts, const float* logits, int32_t token, Route* routes) {
  const std::span chosen(routes, experts.used);
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i].expert = experts.by_token[token * chosen.size() + i];
  const float total = weigh_by_own_scores(experts, {logits, experts.count()}, chosen);
  for (Route& route : chosen) route.weight = route.weight / total * experts.weight_scale;
}

RouteTable RouteTable::carve(Arena& arena, uint32_t rows, uint32_t choices, uint32_t experts_used) {
  RouteTable table;
  table.routes_ = arena.take<Route>(rows, experts_used);
  table.route_slots_ = arena.take<uint32_t>(rows, experts_used);
  table.slot_rows_ = arena.take<uint32_t>(rows, experts_used);
  table.first_slots_ = arena.take<uint32_t>(choices + 2);
  table.demands_ = arena.take<ExpertDemand>(choices);
  return table;
}

std::span<ExpertDemand> RouteTable::group(const Experts& experts, uint32_t rows) {
  const uint32_t choices = experts.choices();
  // A counting sort. Counts sit two places on and cursors one, so that the cursors end as the next experts' starts.
  std::fill_n(first_slots_, choices + 2, 0);
  for (const Route& route : std::span(routes_, size_t{rows} * experts.used)) ++first_slots_[route.expert + 2];
  std::partial_sum(first_slots_, first_slots_ + choices + 2, first_slots_);
  for (uint32_t expert = 0; expert < choices; ++expert) demands_[expert] = {expert, 0};

  for (uint32_t row = 0; row < rows; ++row) {
    const std::span routes(routes_of(row, experts), experts.used);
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
  return {demands_, std::remove_if(demands_, demands_ + experts.count(), unused)};
}

}  // namespace plimsoll

// From router logits to the work of each expert.
#pragma once

#include <span>

#include "base/arena.h"
#include "compute/experts.h"
#include "store/expert_cache.h"

namespace plimsoll {

// A route to the one past the experts is no work, and adds nothing.
struct Route {
  uint32_t expert;
  float weight;
};

// One token's routes, best first. Ties go to the lower expert. `bias` is experts.choice_bias, or null.
void choose_experts(const Experts& experts, const float* logits, const float* bias, Route* routes);
// The same for experts that go by the token's id.
void assign_experts(const Experts& experts, const float* logits, int32_t token, Route* routes);

// A step's routes for one sublayer, grouped by expert. A route's place in that grouping is its slot.
class RouteTable {
 public:
  static RouteTable carve(Arena& arena, uint32_t rows, uint32_t choices, uint32_t experts_used);

  // Where choose_experts() writes for a row.
  Route* routes_of(uint32_t row, const Experts& experts) const { return routes_ + size_t{row} * experts.used; }
  // Sorts each row's routes by expert, which is the order they are added in, and assigns the slots.
  std::span<ExpertDemand> group(const Experts& experts, uint32_t rows);

  uint32_t first_slot(uint32_t expert) const { return first_slots_[expert]; }
  // The rows that chose an expert, in the order of its slots.
  std::span<const uint32_t> rows_of(uint32_t expert) const {
    return {slot_rows_ + first_slots_[expert], slot_rows_ + first_slots_[expert + 1]};
  }
  const uint32_t* rows_from(uint32_t slot) const { return slot_rows_ + slot; }
  uint32_t slot_of(const Route& route) const { return route_slots_[&route - routes_]; }
  std::span<const uint32_t> slots(size_t routes) const { return {route_slots_, routes}; }

 private:
  Route* routes_ = nullptr;
  uint32_t* route_slots_ = nullptr;
  uint32_t* slot_rows_ = nullptr;
  uint32_t* first_slots_ = nullptr;
  ExpertDemand* demands_ = nullptr;
};

}  // namespace plimsoll

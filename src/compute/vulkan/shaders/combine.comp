// Adds to each row the weighted results of its routes whose slots lie in a range. They are in ascending order.
#version 460
#include "memory.glsl"
#include "arithmetic.glsl"

struct Route {
  uint expert;
  float weight;
};
layout(buffer_reference, buffer_reference_align = 8) buffer Routes { Route at[]; };

layout(local_size_x = 128) in;
layout(push_constant) uniform Arguments {
  Rows totals, results, bias;
  Routes routes;
  Words slots;
  uint64_t scales;
  uint used, width, first_slot, slot_count;
};

void main() {
  const uint column = gl_GlobalInvocationID.x, row = gl_WorkGroupID.y;
  if (column >= width) return;
  float total = floats(totals, row, 0).at[column];
  for (uint i = row * used; i < (row + 1) * used; ++i) {
    const uint slot = slots.at[i] - first_slot;
    if (slot >= slot_count) continue;
    const Route route = routes.at[i];
    const float scale = Floats(readable(scales, 4 * route.expert, totals)).at[0];
    const float weight = scales != 0 ? times(route.weight, scale) : route.weight;
    total = fused(floats(results, slot, 0).at[column], weight, total);
    if (bias.address != 0) total = fused(floats(bias, route.expert, 0).at[column], weight, total);
  }
  floats(totals, row, 0).at[column] = total;
}

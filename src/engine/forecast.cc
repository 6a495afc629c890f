#include "plimsoll/forecast.h"

#include <algorithm>
#include <cmath>

#include "engine/model_parts.h"
#include "model/inventory.h"

namespace plimsoll {
namespace {

double as_double(Bytes bytes) { return static_cast<double>(bytes.count()); }

}  // namespace

Traffic forecast_traffic(const Model& model, const Plan& plan) {
  const ModelSpec& spec = model.parts().spec;
  Traffic traffic;
  for (const StoredMatrix& matrix : resident_list(spec, false).matrices) {
    traffic.dense += matrix.size();
    traffic.products += uint64_t{matrix.rows} * matrix.columns;
  }
  traffic.products -= uint64_t{spec.vocabulary} * spec.width;
  const ExpertSet experts = expert_set(spec);
  for (uint32_t index = 0; index < experts.layers.size(); ++index) {
    const std::span<const StoredMlp> layer = experts.used_by(index);
    if (layer.empty()) continue;
    for (const StoredMatrix& matrix : {layer[0].gate, layer[0].up, layer[0].down}) {
      traffic.experts += matrix.size() * experts.used_per_token;
      traffic.products += uint64_t{matrix.rows} * matrix.columns * experts.used_per_token;
    }
  }

  // With no pattern in the routing, the hit rate is the share that is cached. Trained routers favour some experts:
  // the best case is fitted to 59, 84 and 96% with an eighth, a quarter and half of them cached.
  constexpr double kSkew = 7;
  traffic.expert_cache = std::min({plan.experts, plan.pool, plan.options.expert_cache.value_or(Bytes::max())});
  const double uncached = plan.experts == Bytes() ? 0 : 1 - as_double(traffic.expert_cache) / as_double(plan.experts);
  traffic.disk_bytes = {as_double(traffic.experts) * std::pow(uncached, kSkew), as_double(traffic.experts) * uncached};
  return traffic;
}

// At best, reading hides behind computing, or computing behind reading. At worst they take turns, and small reads and
// small products reach two thirds of what the probe saw.
Range forecast_decode_speed(const Traffic& traffic, const MachineSpeeds& speeds) {
  const double weights = as_double(traffic.dense + traffic.experts);
  const auto reading = [&](double bytes) { return bytes > 0 ? bytes / speeds.disk_bytes : 0; };
  const double longest = 1.5 * (weights / speeds.weight_bytes + reading(traffic.disk_bytes.high));
  const double shortest =
      std::max(weights / std::max(speeds.memory_bytes, speeds.weight_bytes), reading(traffic.disk_bytes.low));
  return {1 / longest, 1 / shortest};
}

}  // namespace plimsoll

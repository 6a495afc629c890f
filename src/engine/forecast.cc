#include "plimsoll/forecast.h"

#include <algorithm>
#include <cmath>

#include "base/search.h"
#include "compute/cpu/cpu_device.h"
#include "engine/model_parts.h"
#include "model/forward.h"
#include "model/inventory.h"
#include "plan/gpu_plan.h"

namespace plimsoll {
namespace {

double as_double(Bytes bytes) { return static_cast<double>(bytes.count()); }

// How the pool's weights are divided while so much of it is taken.
struct Cached {
  Bytes dense_read;  // in one pass
  Bytes experts;
};

class PoolModel {
 public:
  PoolModel(const ModelSpec& spec, const Plan& plan)
      : spec_(spec),
        plan_(plan),
        layout_(spec, plan.options.kv_types),
        dense_(plan.pools_dense ? dense_set(as_planned(spec, plan)) : DenseSet()),
        expert_floor_(ExpertCache::floor_bytes(expert_set(spec, plan.options.pinned_experts))) {}

  Bytes taken(uint32_t tokens, uint32_t chunk, uint32_t span) const {
    const uint32_t held = std::min(tokens, plan_.options.context.value_or(0));
    return layout_.page_bytes() * layout_.make_pool().pages_for(held) +
           CpuDevice::scratch_size(scratch_shape(spec_, chunk, span)).total;
  }
  bool fits(Bytes taken) const { return taken + expert_floor_ + dense_.floor_bytes() <= plan_.pool; }

  Cached beside(Bytes taken) const {
    const DensePolicy::Split split = dense_.split(std::max(plan_.pool - taken - expert_floor_, dense_.floor_bytes()));
    const Bytes experts = std::max(plan_.pool - taken - split.bytes(), expert_floor_);
    return {split.read, std::min({plan_.experts, experts, plan_.options.expert_cache.value_or(Bytes::max())})};
  }

  // Each step uses about every expert, and the first finds none cached.
  Bytes prompt_read() const {
    constexpr uint32_t kChunkOfSpan = 32;
    const auto most = [&](uint32_t limit, auto taken_by) {
      return largest_that(limit, [&](uint32_t rows) { return fits(taken_by(rows)); });
    };
    const uint32_t chunk =
        most(plan_.options.chunk.value_or(1), [&](uint32_t rows) { return taken(kForecastPrompt, rows, 0); });
    const uint32_t within = std::clamp(chunk / 4, 1U, kChunkOfSpan);
    const uint32_t span = most(plan_.span, [&](uint32_t rows) { return taken(kForecastPrompt, within, rows); });
    const uint32_t steps = divide_up(kForecastPrompt, std::max({chunk, span, 1U}));
    const Cached cached =
        beside(span > chunk ? taken(kForecastPrompt, within, span) : taken(kForecastPrompt, chunk, 0));
    const Bytes experts = plan_.all_resident ? Bytes() : plan_.experts + (plan_.experts - cached.experts) * (steps - 1);
    return cached.dense_read * steps + experts;
  }

 private:
  const ModelSpec& spec_;
  const Plan& plan_;
  PageLayout layout_;
  DensePolicy dense_;
  Bytes expert_floor_;
};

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

  for (const Sublayer& sublayer : spec.trunk) {
    if (const NgramTable* table = sublayer.block.needs().ngrams) {
      for (const StoredMatrix& part : table->parts) traffic.tables += part.size();
    }
  }
  const PoolModel pool(spec, plan);
  const Cached cached = pool.beside(pool.taken(kPageRows, 1, 0));
  traffic.dense_read = cached.dense_read;
  traffic.expert_cache = cached.experts;
  traffic.prompt_read = pool.prompt_read();

  // With no pattern in the routing, the hit rate is the share that is cached. Trained routers favour some experts:
  // the best case is fitted to 59, 84 and 96% with an eighth, a quarter and half of them cached. The fewer experts a
  // layer has for each that is used, the less there is to favour.
  constexpr double kMostSkew = 7;
  const double choice = as_double(plan.experts) / std::max(as_double(traffic.experts), 1.0);
  const double skew = std::clamp(std::log2(std::max(choice, 1.0)), 1.0, kMostSkew);
  const double uncached = plan.experts == Bytes() ? 0 : 1 - as_double(cached.experts) / as_double(plan.experts);
  const auto read = [&](double power) {
    return as_double(cached.dense_read) + as_double(traffic.experts) * std::pow(uncached, power);
  };
  traffic.disk_bytes = {read(kMostSkew), read(1), read(skew)};
  return traffic;
}

// Dense weights are read ahead, so only the longer of computing and reading them counts. An expert is mostly read
// once it is known, and what is computed meanwhile hides a part of that.
Range forecast_decode_speed(const Traffic& traffic, const MachineSpeeds& speeds) {
  constexpr double kBesideProducts = 1.15, kUnhidden = 0.8, kDoubt = 1.2;
  const double computing = kBesideProducts * as_double(traffic.dense + traffic.experts) / speeds.weight_bytes;
  const auto reading = [&](double bytes) { return bytes > 0 ? bytes / speeds.disk_bytes : 0; };
  const auto speed = [&](double disk_bytes) {
    const double for_experts = reading(disk_bytes - as_double(traffic.dense_read));
    return 1 / std::max(computing + kUnhidden * for_experts, kBesideProducts * reading(disk_bytes));
  };
  return {speed(traffic.disk_bytes.high) / kDoubt, speed(traffic.disk_bytes.low) * kDoubt,
          speed(traffic.disk_bytes.likely)};
}

}  // namespace plimsoll

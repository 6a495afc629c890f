#include "plimsoll/forecast.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/search.h"
#include "compute/cpu/cpu_device.h"
#include "engine/model_parts.h"
#include "model/forward.h"
#include "model/inventory.h"
#include "plan/gpu_plan.h"

namespace plimsoll {
namespace {

constexpr double kBesideProducts = 1.15;  // what a token takes, against its products alone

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

// Of a token's experts. With no pattern in the routing, the hit rate is the share that is cached. Trained routers
// favour some experts: the best case is fitted to 59, 84 and 96% with an eighth, a quarter and half of them cached. The
// fewer experts a layer has for each that is used, the less there is to favour.
Range missing_share(Bytes used, Bytes cached, Bytes all) {
  constexpr double kMostSkew = 7;
  const double choice = as_double(all) / std::max(as_double(used), 1.0);
  const double skew = std::clamp(std::log2(std::max(choice, 1.0)), 1.0, kMostSkew);
  const double uncached = all == Bytes() ? 0 : as_double(all - cached) / as_double(all);
  return {std::pow(uncached, kMostSkew), uncached, std::pow(uncached, skew)};
}

// A layer waits for its last read, and then for that expert's arithmetic and reply.
double layer_seconds(const Experts& experts, double missing, std::span<const RankFacts> ranks) {
  const StoredMlp& first = experts.weights.front();
  const double bytes = as_double(first.gate.size() + first.up.size() + first.down.size());
  double weight_bytes = 0, sending = 0, round_trip = 0;
  for (const RankFacts& rank : ranks) weight_bytes += rank.machine.weight_bytes;
  for (const RankFacts& rank : ranks.subspan(1)) {
    const double rows = 1 + static_cast<double>(experts.used) / static_cast<double>(ranks.size());
    sending += rows * sizeof(float) * first.down.rows / rank.link_bytes;
    round_trip = std::max(round_trip, rank.round_trip_seconds);
  }
  const double one = kBesideProducts * bytes / ranks.front().machine.weight_bytes;
  const double all = kBesideProducts * bytes * experts.used / weight_bytes;
  std::vector<double> done(ranks.size());
  const auto next_read = [&] {
    const auto after = [&](size_t rank) { return done[rank] + bytes / ranks[rank].machine.disk_bytes; };
    const size_t soonest = std::ranges::min(std::views::iota(size_t{0}, ranks.size()), {}, after);
    return done[soonest] = after(soonest);
  };
  double expected = 0, ways = 1;
  for (uint32_t reads = 0; reads <= experts.used; ways = ways * (experts.used - reads) / (reads + 1), ++reads) {
    const double chance = ways * std::pow(missing, reads) * std::pow(1 - missing, experts.used - reads);
    expected += chance * std::max(all, reads > 0 ? next_read() + one : 0);
  }
  return expected + sending + round_trip;
}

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

  const Range missing = missing_share(traffic.experts, cached.experts, plan.experts);
  const auto read = [&](double share) { return as_double(cached.dense_read) + as_double(traffic.experts) * share; };
  traffic.disk_bytes = {read(missing.low), read(missing.high), read(missing.likely)};
  return traffic;
}

// Dense weights are read ahead, so only the longer of computing and reading them counts. An expert is mostly read
// once it is known, and what is computed meanwhile hides a part of that.
Range forecast_decode_speed(const Traffic& traffic, const MachineSpeeds& speeds) {
  constexpr double kUnhidden = 0.8, kDoubt = 1.2;
  const double computing = kBesideProducts * as_double(traffic.dense + traffic.experts) / speeds.weight_bytes;
  const auto reading = [&](double bytes) { return bytes > 0 ? bytes / speeds.disk_bytes : 0; };
  const auto speed = [&](double disk_bytes) {
    const double for_experts = reading(disk_bytes - as_double(traffic.dense_read));
    return 1 / std::max(computing + kUnhidden * for_experts, kBesideProducts * reading(disk_bytes));
  };
  return {speed(traffic.disk_bytes.high) / kDoubt, speed(traffic.disk_bytes.low) * kDoubt,
          speed(traffic.disk_bytes.likely)};
}

Range forecast_cluster_speed(const Model& model, const Plan& plan, std::span<const RankFacts> ranks) {
  const Traffic traffic = forecast_traffic(model, plan);
  const MachineSpeeds& own = ranks.front().machine;
  const Range alone = forecast_decode_speed(traffic, own);
  Bytes cached;
  for (const RankFacts& rank : ranks) cached += rank.expert_cache;
  const double trunk = std::max(kBesideProducts * as_double(traffic.dense) / own.weight_bytes,
                                as_double(traffic.dense_read) / own.disk_bytes);
  const auto speed = [&](double missing) {
    double seconds = trunk;
    for (const Experts* experts : routed_experts(model.parts().spec)) {
      if (experts != nullptr) seconds += layer_seconds(*experts, missing, ranks);
    }
    return 1 / seconds;
  };
  // Where the link costs more than it brings, rank 0 keeps the work.
  const Range missing = missing_share(traffic.experts, cached, plan.experts);
  return {std::max(alone.low, speed(missing.high)), std::max(alone.high, speed(missing.low)),
          std::max(alone.likely, speed(missing.likely))};
}

}  // namespace plimsoll

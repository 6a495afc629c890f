#include <algorithm>
#include <array>
#include <cmath>

#include "base/profile.h"
#include "compute/cpu/cpu_device.h"
#include "compute/cpu/products.h"
#include "kernels/activations.h"
#include "kernels/tanh.h"
#include "kernels/vector_ops.h"

namespace plimsoll {
namespace {

// Leaves the result in `gate`.
void activate(const Experts& experts, const ResidentWeights& weights, uint32_t expert, float* gate, float* up) {
  const StoredMlp& stored = experts.weights[expert];
  const uint32_t width = stored.down.columns;
  if (stored.gate.factors().present()) multiply_by(weights.factor(stored.gate, expert), gate, width);
  if (stored.up.factors().present()) multiply_by(weights.factor(stored.up, expert), up, width);
  const auto apply = [&](auto to_halves, auto to_pairs, auto settings) {
    if (!experts.interleaved) return to_halves(gate, up, width, settings);
    to_pairs(gate, width / 2, settings, gate);
    to_pairs(up, width / 2, settings, gate + width / 2);
  };
  if (const auto& clamped = experts.clamped) {
    const auto row_of = [&](const StoredMatrix& bias) { return weights.floats(bias) + size_t{expert} * bias.columns; };
    const float* gate_bias = row_of(clamped->gate_bias);
    add_scaled(gate_bias, 1, width, gate);
    add_scaled(experts.interleaved ? gate_bias + width : row_of(clamped->up_bias), 1, width, up);
    return apply(clamped_swiglu, clamped_swiglu_of_pairs, Clamp{clamped->limit, clamped->sharpness});
  }
  if (const auto& caps = experts.soft_caps) {
    return apply(capped_swiglu, capped_swiglu_of_pairs, SoftCaps{caps->gate, caps->up});
  }
  if (experts.activation == Activation::kTanhGelu) return geglu(gate, up, width);
  if (const SwigluLimits& limits = experts.limits; limits.up > 0) {
    clamp(gate, width, -INFINITY, limits.gate);
    clamp(up, width, -limits.up, limits.up);
  }
  swiglu(gate, up, width);
}

}  // namespace

void CpuDevice::choose(const Experts& experts, const DeviceFloats& logits) {
  CHECK(logits.size == experts.choices() && logits.size <= shape_.expert_choices);
  const HostRows at = host(logits);
  const float* bias = weights_.floats(experts.choice_bias);
  pool_.for_each(rows_, [&](uint32_t row) {
    const RowPlace& place = places_[row];
    Route* routes = scratch_.routes.routes_of(row, experts);
    if (experts.by_token.empty()) return choose_experts(experts, at[row], bias, routes);
    assign_experts(experts, at[row], place.context->token(place.row), routes);
  });
}

void CpuDevice::route(uint32_t sublayer, const Experts& experts, DeviceFloats logits) {
  choose(experts, logits);
  const std::span<ExpertDemand> demands = scratch_.routes.group(experts, rows_);
  note_demands(sublayer, experts, demands);
  const auto others =
      std::ranges::remove_if(demands, [&](const ExpertDemand& each) { return is_elsewhere(sublayer, each.expert); });
  cache_.demand(sublayer, {demands.begin(), others.begin()});
  if (reads_ahead()) cache_.foresee_all_after(sublayer);
  const auto is_chosen = [&](uint32_t expert) { return !scratch_.routes.rows_of(expert).empty(); };
  for (Foresight* foresight : {&near_, &far_.front(), &far_.back()}) {
    foresight->judge(sublayer, is_chosen);
    if (foresight->sublayer() > sublayer) cache_.foresee(foresight->sublayer(), foresight->take_reads());
  }
}

bool CpuDevice::wants_foresight(uint32_t sublayer) {
  return rows_ <= Foresight::kMostRows && !cache_.holds_all() && dense_.holds_all() &&
         foresight_of(sublayer).is_wanted();
}

void CpuDevice::foresee_experts(uint32_t sublayer, const Experts& experts, DeviceFloats logits) {
  choose(experts, logits);
  for (uint32_t row = 0; row < rows_; ++row) {
    Route* routes = scratch_.routes.routes_of(row, experts);
    std::ranges::sort(routes, routes + experts.used, std::greater(), &Route::weight);
  }
  Foresight& foresight = foresight_of(sublayer);
  foresight.begin(sublayer);
  for (uint32_t rank = 0; rank < std::min(Foresight::kRanks, experts.used); ++rank) {
    for (uint32_t row = 0; row < rows_; ++row) {
      const uint32_t expert = scratch_.routes.routes_of(row, experts)[rank].expert;
      if (expert != experts.count() && !cache_.holds(sublayer, expert) && !is_elsewhere(sublayer, expert))
        foresight.add(rank, expert);
    }
  }
  // The others wait for the running sublayer's own experts, which are the more urgent.
  if (&foresight == &near_) cache_.foresee(sublayer, foresight.take_reads());
}

Status CpuDevice::run_experts(const Experts& experts, DeviceFloats input, DeviceFloats total) {
  const Profile::Scope computing(Activity::kExperts);
  const StoredMlp& first = experts.weights.front();
  const Activations activations = rounded(input, {first.gate.type, first.up.type});
  return rows_ <= shape_.rows ? run_as_they_come(experts, activations, total)
                              : run_in_order(experts, activations, total);
}

Result<std::span<const ReadyExpert>> CpuDevice::next_wave(bool in_order) {
  const Profile::Scope waiting(Activity::kDiskWait);
  return cache_.next_wave(in_order);
}

// Every result is kept until the last has come.
Status CpuDevice::run_as_they_come(const Experts& experts, const Activations& input, const DeviceFloats& total) {
  const RouteTable& routes = scratch_.routes;
  while (true) {
    TRY_ASSIGN(const std::span<const ReadyExpert> wave, next_wave(false));
    if (wave.empty()) break;
    std::array<ExpertRows, ExpertCache::kWaveExperts> parts;
    std::ranges::transform(wave, parts.begin(), [&](const ReadyExpert& ready) {
      const uint32_t slot = routes.first_slot(ready.expert);
      return ExpertRows{ready, slot, static_cast<uint32_t>(routes.rows_of(ready.expert).size()), slot};
    });
    run_wave(experts, input, std::span(parts).first(wave.size()));
  }
  const HostRows sums = host(total);
  pool_.for_each(rows_, [&](uint32_t row) {
    for (const Route& chosen : std::span(routes.routes_of(row, experts), experts.used)) {
      if (chosen.expert == experts.count()) continue;
      add_result(experts, chosen, scratch_.expert_results[routes.slot_of(chosen)], sums[row]);
    }
  });
  return {};
}

// A span has no room for all results, so the experts come in the order in which they are added.
Status CpuDevice::run_in_order(const Experts& experts, const Activations& input, const DeviceFloats& total) {
  const RouteTable& routes = scratch_.routes;
  const HostRows sums = host(total);
  const uint32_t room = shape_.rows * std::min<uint32_t>(shape_.experts_used, ExpertCache::kWaveExperts);
  std::array<ExpertRows, ExpertCache::kWaveExperts> parts;
  uint32_t count = 0, rows = 0;
  const auto flush = [&] {
    run_wave(experts, input, std::span(parts).first(count));
    for (const ExpertRows& part : std::span(parts).first(count)) {
      pool_.for_each(part.count, [&](uint32_t i) {
        const uint32_t row = routes.rows_from(part.first_slot)[i];
        const std::span chosen(routes.routes_of(row, experts), experts.used);
        // A table by token may name an expert twice, and one thread then adds both.
        if (i > 0 && routes.rows_from(part.first_slot)[i - 1] == row) return;
        for (const Route& route : chosen) {
          const uint32_t within = routes.slot_of(route) - part.first_slot;
          if (within < part.count)
            add_result(experts, route, scratch_.expert_results[part.first_result + within], sums[row]);
        }
      });
    }
    count = rows = 0;
  };
  while ((*goes_on_)()) {
    TRY_ASSIGN(const std::span<const ReadyExpert> wave, next_wave(true));
    if (wave.empty()) return {};
    for (const ReadyExpert& ready : wave) {
      const uint32_t end = routes.first_slot(ready.expert + 1);
      for (uint32_t slot = routes.first_slot(ready.expert); slot < end;) {
        const uint32_t taken = std::min(end - slot, room - rows);
        parts[count++] = {ready, slot, taken, rows};
        slot += taken;
        if ((rows += taken) == room) flush();
      }
    }
    flush();
  }
  return cancelled();
}

void CpuDevice::add_result(const Experts& experts, const Route& route, const float* result, float* total) const {
  const StoredMatrix& down = experts.weights.front().down;
  const float weight = route.weight * (experts.scales.present() ? weights_.floats(experts.scales)[route.expert] : 1);
  add_scaled(result, weight * weights_.factor(down, route.expert), down.rows, total);
  if (!experts.clamped) return;
  add_scaled(weights_.floats(experts.clamped->down_bias) + size_t{route.expert} * down.rows, weight, down.rows, total);
}

void CpuDevice::run_wave(const Experts& experts, const Activations& input, std::span<const ExpertRows> wave) {
  std::array<ExpertWork, ExpertCache::kWaveExperts> work;
  std::ranges::transform(wave, work.begin(), [&](const ExpertRows& part) {
    return ExpertWork{part.ready,
                      {scratch_.routes.rows_from(part.first_slot), part.count},
                      scratch_.expert_results.from(part.first_result)};
  });
  compute_wave(experts, input, std::span(work).first(wave.size()));
}

Status CpuDevice::run_demanded(const Experts& experts, const Activations& input,
                               FunctionRef<ExpertWork(const ReadyExpert&)> work_of) {
  const size_t room = shape_.rows * std::min<size_t>(shape_.experts_used, ExpertCache::kWaveExperts);
  std::array<ExpertWork, ExpertCache::kWaveExperts> parts;
  size_t count = 0, rows = 0;
  const auto flush = [&] {
    if (count > 0) compute_wave(experts, input, std::span(parts).first(count));
    count = rows = 0;
  };
  while (true) {
    TRY_ASSIGN(const std::span<const ReadyExpert> wave, next_wave(false));
    if (wave.empty()) return {};
    for (const ReadyExpert& ready : wave) {
      const ExpertWork all = work_of(ready);
      for (size_t done = 0; done < all.picks.size();) {
        const size_t taken = std::min(all.picks.size() - done, room - rows);
        parts[count++] = {ready, all.picks.subspan(done, taken), all.results.from(done)};
        done += taken;
        if ((rows += taken) == room) flush();
      }
    }
    flush();
  }
}

void CpuDevice::compute_wave(const Experts& experts, const Activations& input, std::span<const ExpertWork> wave) {
  constexpr size_t kMost = ExpertCache::kWaveExperts;
  const StoredMatrix& down = experts.weights.front().down;
  const Activations hidden(scratch_.gates, down.columns, scratch_.rounded_hidden);
  std::array<HostProduct, 2 * kMost> widening;
  std::array<HostProduct, kMost> narrowing;
  std::array<uint32_t, kMost> ends{};
  uint32_t rows = 0;
  for (size_t i = 0; i < wave.size(); ++i) {
    const MlpView& weights = wave[i].ready.weights;
    const std::span<const uint32_t> picks = wave[i].picks;
    const auto count = static_cast<uint32_t>(picks.size());
    widening[2 * i] = {weights.gate, input.input(weights.gate.type, picks), scratch_.gates.from(rows)};
    widening[2 * i + 1] = {weights.up, input.input(weights.up.type, picks), scratch_.ups.from(rows)};
    narrowing[i] = {weights.down, hidden.input(down.type, 0).slice(rows, count), wave[i].results};
    ends[i] = rows += count;
  }

  run_products(std::span(widening).first(2 * wave.size()));
  pool_.for_each(rows, [&](uint32_t row) {
    size_t owner = 0;
    while (ends[owner] <= row) ++owner;
    activate(experts, weights_, wave[owner].ready.expert, scratch_.gates[row], scratch_.ups[row]);
    hidden.round(row, {down.type});
  });
  run_products(std::span(narrowing).first(wave.size()));
}

}  // namespace plimsoll

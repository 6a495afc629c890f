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

// Wider guesses measure slower: the wrong ones hold up the reads that follow.
constexpr uint32_t kMostRowsToGuess = 8, kTrustedRanks = 4, kMostGuesses = 2;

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
    const RowPlace& place = scratch_.places[row];
    Route* routes = scratch_.routes.routes_of(row, experts);
    if (experts.by_token.empty()) return choose_experts(experts, at[row], bias, routes);
    assign_experts(experts, at[row], place.context->token(place.row), routes);
  });
}

void CpuDevice::route(uint32_t sublayer, const Experts& experts, DeviceFloats logits) {
  choose(experts, logits);
  cache_.demand(sublayer, scratch_.routes.group(experts, rows_));
  cache_.foresee_all_after(sublayer);
}

bool CpuDevice::wants_foresight() const { return rows_ <= kMostRowsToGuess && !cache_.holds_all(); }

void CpuDevice::foresee_experts(uint32_t sublayer, const Experts& experts, DeviceFloats logits) {
  choose(experts, logits);
  for (uint32_t row = 0; row < rows_; ++row) {
    Route* routes = scratch_.routes.routes_of(row, experts);
    std::ranges::sort(routes, routes + experts.used, std::greater(), &Route::weight);
  }
  std::array<uint32_t, kMostGuesses> guesses{};
  size_t count = 0;
  for (uint32_t rank = 0; rank < std::min(kTrustedRanks, experts.used); ++rank) {
    for (uint32_t row = 0; row < rows_ && count < kMostGuesses; ++row) {
      const uint32_t expert = scratch_.routes.routes_of(row, experts)[rank].expert;
      if (expert == experts.count() || cache_.holds(sublayer, expert)) continue;
      if (std::ranges::count(std::span(guesses).first(count), expert) == 0) guesses[count++] = expert;
    }
  }
  cache_.foresee(sublayer, std::span(guesses).first(count));
}

Status CpuDevice::run_experts(const Experts& experts, DeviceFloats input, DeviceFloats total) {
  const Profile::Scope computing(Activity::kExperts);
  const StoredMlp& first = experts.weights.front();
  const Activations activations = rounded(input, {first.gate.type, first.up.type});
  const auto next_wave = [&] {
    const Profile::Scope waiting(Activity::kDiskWait);
    return cache_.next_wave();
  };
  while (true) {
    TRY_ASSIGN(const std::span<const ReadyExpert> wave, next_wave());
    if (wave.empty()) break;
    run_wave(experts, activations, wave);
  }
  const HostRows sums = host(total);
  const float* biases = experts.clamped ? weights_.floats(experts.clamped->down_bias) : nullptr;
  const float* scales = weights_.floats(experts.scales);
  pool_.for_each(rows_, [&](uint32_t row) {
    for (const Route& chosen : std::span(scratch_.routes.routes_of(row, experts), experts.used)) {
      if (chosen.expert == experts.count()) continue;
      const float weight = chosen.weight * (scales != nullptr ? scales[chosen.expert] : 1);
      add_scaled(scratch_.expert_results[scratch_.routes.slot_of(chosen)],
                 weight * weights_.factor(first.down, chosen.expert), total.size, sums[row]);
      if (biases != nullptr) add_scaled(biases + size_t{chosen.expert} * total.size, weight, total.size, sums[row]);
    }
  });
  return {};
}

void CpuDevice::run_wave(const Experts& experts, const Activations& input, std::span<const ReadyExpert> wave) {
  constexpr size_t kMost = ExpertCache::kWaveExperts;
  const StoredMatrix& down = experts.weights.front().down;
  const Activations hidden(scratch_.gates, down.columns, scratch_.rounded_hidden);
  std::array<HostProduct, 2 * kMost> widening;
  std::array<HostProduct, kMost> narrowing;
  std::array<uint32_t, kMost> ends{};
  uint32_t rows = 0;
  for (size_t i = 0; i < wave.size(); ++i) {
    const auto& [expert, weights] = wave[i];
    const std::span<const uint32_t> picks = scratch_.routes.rows_of(expert);
    const auto count = static_cast<uint32_t>(picks.size());
    widening[2 * i] = {weights.gate, input.input(weights.gate.type, picks), scratch_.gates.from(rows)};
    widening[2 * i + 1] = {weights.up, input.input(weights.up.type, picks), scratch_.ups.from(rows)};
    narrowing[i] = {weights.down, hidden.input(down.type, 0).slice(rows, count),
                    scratch_.expert_results.from(scratch_.routes.first_slot(expert))};
    ends[i] = rows += count;
  }

  multiply_all(pool_, std::span(widening).first(2 * wave.size()));
  pool_.for_each(rows, [&](uint32_t row) {
    size_t owner = 0;
    while (ends[owner] <= row) ++owner;
    activate(experts, weights_, wave[owner].expert, scratch_.gates[row], scratch_.ups[row]);
    hidden.round(row, {down.type});
  });
  multiply_all(pool_, std::span(narrowing).first(wave.size()));
}

}  // namespace plimsoll

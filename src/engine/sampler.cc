#include "engine/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>
#include <optional>

#include "base/errors.h"
#include "base/portable_math.h"
#include "kernels/exponential_sum.h"
#include "plimsoll/settings.h"

namespace plimsoll {
namespace {

constexpr float kImpossible = -std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();
// A million tokens this far below the best, in nats, would together be drawn less than once in 10^11 times.
constexpr float kNegligible = -40;

struct Candidate {
  float value;  // a logit at first, then a weight: the probability over that of the best
  Token id;
};

// Between the steps below, in order of id.
using Candidates = std::span<Candidate>;

bool ranks_before(Candidate a, Candidate b) { return a.value > b.value || (a.value == b.value && a.id < b.id); }

float sanitised(float logit) { return std::isnan(logit) ? kImpossible : std::min(logit, kLargest); }

// SplitMix64's step.
uint64_t mixed(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// In [0, 1).
double uniform(const Sampling& sampling, uint64_t position) {
  return static_cast<double>(mixed(mixed(mixed(sampling.seed) ^ sampling.stream) ^ position) >> 11) * 0x1p-53;
}

bool has_penalty(const Sampling& sampling) {
  return sampling.repeat_penalty != 1 || sampling.presence_penalty != 0 || sampling.frequency_penalty != 0;
}

std::span<const float> biased(std::span<const float> logits, std::span<const LogitBias> biases, std::span<float> room) {
  if (biases.empty()) return logits;
  std::ranges::copy(logits, room.begin());
  for (const auto [token, bias] : biases) room[token] += bias;
  return room;
}

// The logits themselves if there is no penalty, else a copy in `room`.
std::span<const float> penalised(std::span<const float> logits, const Sampling& sampling,
                                 std::span<const Token> history, size_t prompt_tokens, std::span<float> room) {
  if (!has_penalty(sampling)) return logits;
  std::ranges::copy(logits, room.begin());
  // Starting from the original logit each time makes these penalties apply once, however often a token occurs.
  for (size_t i = 0; i < history.size(); ++i) {
    const auto id = static_cast<size_t>(history[i]);
    CHECK(id < logits.size());
    const bool is_recent = sampling.repeat_window == 0 || i + sampling.repeat_window >= history.size();
    const float penalty = is_recent ? sampling.repeat_penalty : 1;
    room[id] = logits[id] < 0 ? logits[id] * penalty : logits[id] / penalty;
    if (i >= prompt_tokens) room[id] -= sampling.presence_penalty;
  }
  for (const Token token : history.subspan(prompt_tokens)) room[token] -= sampling.frequency_penalty;
  return room;
}

constexpr auto kAnyToken = [](Token) { return true; };

// The best `count` allowed tokens. Whenever twice that many have gathered, the worse half goes and the bar rises, so
// most logits cost one comparison.
template <class Allowed>
Candidates gather_best(std::span<const float> logits, size_t count, Candidates room, const Allowed& allowed) {
  size_t size = 0;
  float bar = kImpossible;
  const auto prune = [&] {
    std::nth_element(room.data(), room.data() + count - 1, room.data() + size, ranks_before);
    bar = room[count - 1].value;
    size = count;
  };
  for (size_t id = 0; id < logits.size(); ++id) {
    if (!(logits[id] > bar)) continue;  // a NaN too
    if (!allowed(static_cast<Token>(id))) continue;
    room[size++] = {.value = std::min(logits[id], kLargest), .id = static_cast<Token>(id)};
    if (size == 2 * count) prune();
  }
  if (size > count) prune();
  if (bar != kImpossible) std::ranges::sort(room.first(size), {}, &Candidate::id);
  return room.first(size);
}

// e^x to six digits for x from kNegligible to 0, and exactly 1 at 0. Unlike std::exp, it can be vectorised.
constexpr float exponential(float x) {
  const auto twos = static_cast<int32_t>(x * std::numbers::log2e_v<float> - 0.5F);
  const float r = x - static_cast<float>(twos) * std::numbers::ln2_v<float>;
  const float r2 = r * r;
  const float series =
      (1 + r) + r2 * ((0.5F + r * (1.0F / 6)) + r2 * (1.0F / 24 + r * (1.0F / 120) + r2 * (1.0F / 720)));
  return series * std::bit_cast<float>((twos + 127) << 23);
}

constexpr float kNegligibleWeight = exponential(kNegligible);

// Turns logits into weights.
Candidates weigh(Candidates candidates, float temperature) {
  float best = kImpossible;
  for (const Candidate candidate : candidates) best = std::max(best, candidate.value);
  size_t size = 0;
  std::array<float, 64> block{};  // of fixed length, so that the compiler vectorises the exponentials
  for (size_t first = 0; first < candidates.size(); first += block.size()) {
    const size_t count = std::min(block.size(), candidates.size() - first);
    for (size_t i = 0; i < count; ++i) {
      block[i] = std::max((candidates[first + i].value - best) / temperature, kNegligible);
    }
    std::fill(block.data() + count, block.data() + block.size(), 0);
    for (float& value : block) value = exponential(value);
    for (size_t i = 0; i < count; ++i) {
      if (block[i] > kNegligibleWeight) candidates[size++] = {.value = block[i], .id = candidates[first + i].id};
    }
  }
  return candidates.first(size);
}

double total_weight(Candidates candidates) {
  double total = 0;
  for (const Candidate candidate : candidates) total += candidate.value;
  return total;
}

Candidates keep_at_least(Candidates candidates, float least) {
  size_t size = 0;
  for (const Candidate candidate : candidates) {
    candidates[size] = candidate;
    size += candidate.value >= least ? 1 : 0;
  }
  return candidates.first(size);
}

// The weight at which a sum from the heaviest down reaches `wanted`, found by halving. Reorders `weights`.
float boundary_weight(std::span<float> weights, double wanted) {
  while (weights.size() > 1) {
    const size_t half = weights.size() / 2;
    std::nth_element(weights.data(), weights.data() + half, weights.data() + weights.size(), std::greater());
    const double heavier = std::accumulate(weights.data(), weights.data() + half, 0.0);
    weights = heavier >= wanted ? weights.first(half) : weights.subspan(half);
    if (heavier < wanted) wanted -= heavier;
  }
  return weights[0];
}

Candidates keep_nucleus(Candidates candidates, float top_p, std::span<float> room) {
  const double total = total_weight(candidates);
  const double wanted = total * top_p;
  // All the tokens lighter than this weigh less than what is to go, and usually they are nearly all there are.
  const double too_light = (total - wanted) / static_cast<double>(candidates.size());
  candidates = keep_at_least(candidates, static_cast<float>(too_light));
  std::ranges::transform(candidates, room.begin(), &Candidate::value);
  const float boundary = boundary_weight(room.first(candidates.size()), wanted);

  double kept = 0;
  for (const Candidate candidate : candidates) kept += candidate.value > boundary ? candidate.value : 0;
  size_t size = 0;
  for (const Candidate candidate : candidates) {
    const bool tie_is_wanted = candidate.value == boundary && (kept < wanted || kept == 0);
    if (tie_is_wanted) kept += boundary;
    if (tie_is_wanted || candidate.value > boundary) candidates[size++] = candidate;
  }
  return candidates.first(size);
}

// The tokens that the settings keep, with their weights.
template <class Allowed>
Candidates find_candidates(std::span<const float> logits, const Sampling& sampling, std::span<const Token> history,
                           size_t prompt_tokens, std::span<std::byte> scratch, std::span<const LogitBias> biases,
                           const Allowed& allowed) {
  const size_t vocabulary = logits.size();
  CHECK(vocabulary > 0 && prompt_tokens <= history.size());
  CHECK(scratch.size() >= sampler_scratch_bytes(static_cast<uint32_t>(vocabulary)));
  const std::span<float> floats(reinterpret_cast<float*>(scratch.data()), vocabulary);
  const Candidates room(reinterpret_cast<Candidate*>(scratch.data() + floats.size_bytes()), vocabulary);

  // The penalties are done with what they read before any candidate is written.
  const std::span<float> spare(floats.data() + vocabulary, vocabulary);
  logits = biased(logits, biases, has_penalty(sampling) ? spare : floats);

  const bool greedy = sampling.temperature == 0;
  const size_t top_k = sampling.top_k == 0 ? vocabulary : sampling.top_k;
  Candidates candidates =
      gather_best(penalised(logits, sampling, history, prompt_tokens, floats), greedy ? 1 : top_k, room, allowed);
  if (candidates.empty()) return candidates;

  candidates = weigh(candidates, greedy ? 1 : sampling.temperature);
  if (sampling.top_p < 1) candidates = keep_nucleus(candidates, sampling.top_p, floats);
  return sampling.min_p > 0 ? keep_at_least(candidates, sampling.min_p) : candidates;
}

Token draw(Candidates candidates, double fraction) {
  double rest = total_weight(candidates) * fraction;
  for (const Candidate candidate : candidates) {
    rest -= candidate.value;
    if (rest < 0) return candidate.id;
  }
  return candidates.back().id;
}

// False for a NaN.
bool within(double value, double least, double most) { return value >= least && value <= most; }

}  // namespace

Status validate(const Sampling& sampling) {
  if (!within(sampling.temperature, 0, kLargest)) {
    return bad_usage("the temperature must be a number from 0 up, not {}", sampling.temperature);
  }
  if (!within(sampling.top_p, 0, 1)) return bad_usage("top-p must be from 0 to 1 (1 is off), not {}", sampling.top_p);
  if (!within(sampling.min_p, 0, 1)) return bad_usage("min-p must be from 0 to 1 (0 is off), not {}", sampling.min_p);
  if (!within(sampling.repeat_penalty, std::numeric_limits<float>::min(), kLargest)) {
    return bad_usage("the repeat penalty must be a number above 0 (1 is off), not {}", sampling.repeat_penalty);
  }
  if (!within(sampling.presence_penalty, -2, 2)) {
    return bad_usage("the presence penalty must be from -2 to 2, not {}", sampling.presence_penalty);
  }
  if (!within(sampling.frequency_penalty, -2, 2)) {
    return bad_usage("the frequency penalty must be from -2 to 2, not {}", sampling.frequency_penalty);
  }
  return {};
}

size_t sampler_scratch_bytes(uint32_t vocabulary) { return vocabulary * (sizeof(float) + sizeof(Candidate)); }

Token sample(std::span<const float> logits, const Sampling& sampling, std::span<const Token> history,
             size_t prompt_tokens, std::span<std::byte> scratch, std::span<const LogitBias> biases) {
  const Candidates candidates = find_candidates(logits, sampling, history, prompt_tokens, scratch, biases, kAnyToken);
  if (candidates.empty()) return 0;  // all are impossible, which is a tie
  return draw(candidates, uniform(sampling, history.size()));
}

// A second, independent draw among the allowed tokens gives each the rest of its share.
std::optional<Token> sample_allowed(std::span<const float> logits, const Sampling& sampling,
                                    std::span<const Token> history, size_t prompt_tokens, std::span<std::byte> scratch,
                                    FunctionRef<bool(Token)> allowed, std::span<const LogitBias> biases) {
  Candidates candidates = find_candidates(logits, sampling, history, prompt_tokens, scratch, biases, kAnyToken);
  if (candidates.empty()) return std::nullopt;
  if (const Token first = draw(candidates, uniform(sampling, history.size())); allowed(first)) return first;
  const auto refused = std::ranges::remove_if(candidates, [&](Candidate it) { return !allowed(it.id); });
  candidates = candidates.first(candidates.size() - refused.size());
  if (candidates.empty())
    candidates = find_candidates(logits, sampling, history, prompt_tokens, scratch, biases, allowed);
  if (candidates.empty()) return std::nullopt;
  return draw(candidates, uniform(sampling, ~history.size()));
}

bool all_finite(std::span<const float> logits) {
  return std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); });
}

Error not_finite() {
  return bad_model(
      "the model computed logits that are not finite. Its weights are probably damaged: download or convert it again. "
      "If they are sound, its keys may be too large for f16: try {} f32",
      name_of(Setting::kKvTypes));
}

double log_probability(std::span<const float> logits, Token token) { return log_probability(logits, token, {}); }

double log_probability(std::span<const float> logits, Token token, std::span<TokenLogprob> top) {
  CHECK(static_cast<size_t>(token) < logits.size() && top.size() <= std::min<size_t>(kMostTopLogprobs, logits.size()));
  const ExponentialSum total = sum_exponentials(logits);
  const auto of = [&](Token id) {
    if (total.largest == kImpossible) return -portable::log(static_cast<double>(logits.size()));
    return static_cast<double>(sanitised(logits[id])) - total.largest - portable::log(total.sum);
  };
  if (top.empty()) return of(token);
  std::array<Candidate, size_t{2} * kMostTopLogprobs> room{};
  const Candidates best = gather_best(logits, top.size(), room, kAnyToken);
  std::ranges::sort(best, ranks_before);
  Token impossible = 0;  // these fill the list where too few are possible
  for (size_t i = 0; i < top.size(); ++i) {
    while (i >= best.size() && sanitised(logits[impossible]) != kImpossible) ++impossible;
    const Token id = i < best.size() ? best[i].id : impossible++;
    top[i] = {id, of(id)};
  }
  return of(token);
}

}  // namespace plimsoll

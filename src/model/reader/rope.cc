// Frequencies are computed in float, operation by operation as transformers does: at position 100,000 one unit in the
// last place of a frequency is a visible angle.
#include "model/reader/rope.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include "base/portable_math.h"

namespace plimsoll::modeling {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr Name kContext{"context_length", "max_position_embeddings"};
constexpr Name kLogMultiplier{"rope.scaling.yarn_log_multiplier", ""};
constexpr std::string_view kFullObject = "rope_parameters.full_attention";
constexpr std::string_view kSlidingObject = "rope_parameters.sliding_attention";
// Those from "finetuned" on change nothing for text.
constexpr auto kKnownMembers = std::to_array<std::string_view>({"rope_type",
                                                                "type",
                                                                "rope_theta",
                                                                "factor",
                                                                "original_max_position_embeddings",
                                                                "partial_rotary_factor",
                                                                "low_freq_factor",
                                                                "high_freq_factor",
                                                                "beta_fast",
                                                                "beta_slow",
                                                                "mscale",
                                                                "mscale_all_dim",
                                                                "attention_factor",
                                                                "attn_factor",
                                                                "extrapolation_factor",
                                                                "truncate",
                                                                "finetuned",
                                                                "max_position_embeddings",
                                                                "mrope_section",
                                                                "mrope_interleaved"});

// transformers 4 keeps the scaling in rope_scaling, and 5 in rope_parameters; with both, the first counts. ZAYA,
// Gemma and DeepSeek V4 have an object there for each kind of layer.
std::string_view scaling_object(const Settings& settings) {
  if (!settings.members("rope_parameters.hybrid").empty()) return "rope_parameters.hybrid";
  if (!settings.members("rope_parameters.compress").empty()) return "rope_parameters.compress";
  if (!settings.members("rope_scaling").empty()) return "rope_scaling";
  return settings.members(kFullObject).empty() ? "rope_parameters" : kFullObject;
}

// The Name of a member of that object.
class ScalingName {
 public:
  ScalingName(const Settings& settings, std::string_view gguf, std::string_view member)
      : gguf_(gguf), checkpoint_(std::string(scaling_object(settings)) + "." + std::string(member)) {}
  operator Name() const { return {gguf_, checkpoint_}; }

 private:
  std::string_view gguf_;
  std::string checkpoint_;
};

ScalingName type_name(const Settings& settings) {
  const ScalingName current(settings, "rope.scaling.type", "rope_type");
  return settings.has(current) ? current : ScalingName(settings, "rope.scaling.type", "type");
}

// A GGUF that gives a factor and no type means linear scaling.
std::string_view read_type(Settings& settings) {
  return settings.text_or(type_name(settings), settings.is_gguf() ? "linear" : "default");
}

bool names_long_rope(Settings& settings) { return read_type(settings) == "longrope" || read_type(settings) == "su"; }

double read_factor(Settings& settings) {
  const ScalingName factor(settings, "rope.scaling.factor", "factor");
  if (!settings.is_gguf()) return settings.positive(factor);
  return settings.positive_or(factor, settings.positive_or({"rope.scale_linear", ""}, 1));
}

uint32_t read_original_context(Settings& settings) {
  const ScalingName name(settings, "rope.scaling.original_context_length", "original_max_position_embeddings");
  const uint32_t nested = settings.count_or(name, kMostContext, settings.count(kContext, kMostContext));
  return settings.count_or({"", "original_max_position_embeddings"}, kMostContext, nested);
}

double read_base(Settings& settings, const RopeOptions& options) {
  double outer = settings.positive_or(options.base, options.default_base);
  outer = settings.positive_or({"", "rope_parameters.full_attention.rope_theta"}, outer);
  const double base = settings.positive_or(ScalingName(settings, "", "rope_theta"), outer);
  if (base > 1) return base;
  settings.refuse("{} is {}, but must be above 1", settings.key(options.base), base);
  return options.default_base;
}

void refuse_other_rotations(Settings& settings, const RopeOptions& options, uint32_t head_size) {
  constexpr std::string_view kPartial = "rotating part of each head";
  if (options.read_size == nullptr) {
    settings.require_neutral({"rope.dimension_count", ""}, head_size, kPartial);
    settings.require_neutral({"", "partial_rotary_factor"}, 1, kPartial);
    if (read_type(settings) != "proportional")
      settings.require_neutral(ScalingName(settings, "", "partial_rotary_factor"), 1, kPartial);
  }
  if (const auto members = settings.members(kFullObject); !options.per_layer_type && !members.empty()) {
    settings.refuse("{}.{} asks for a rotation per kind of layer, which is not supported in this family", kFullObject,
                    printable(members.front()));
  }
  if (!options.latent) settings.require_neutral(kLogMultiplier, 0, "DeepSeek's kind of YaRN");
  settings.require_neutral(ScalingName(settings, "rope.scaling.yarn_ext_factor", "extrapolation_factor"), 1,
                           "a partial YaRN ramp");
  for (const std::string_view member : settings.members(scaling_object(settings))) {
    if (std::ranges::count(kKnownMembers, member) > 0) continue;
    if ((member == "short_factor" || member == "long_factor") && names_long_rope(settings)) continue;
    const bool nested = member.find('.') != std::string_view::npos;
    settings.refuse("{}.{} asks for {}, which is not supported", scaling_object(settings), printable(member),
                    nested ? "a rotation per kind of layer" : "another rotation");
  }
}

// Positions per radian, for each pair.
std::vector<float> unscaled_periods(double base, uint32_t head_size) {
  std::vector<float> periods;
  for (uint32_t i = 0; i < head_size; i += 2) {
    periods.push_back(static_cast<float>(
        portable::pow(static_cast<float>(base), static_cast<float>(i) / static_cast<float>(head_size))));
  }
  return periods;
}

void scale_linearly(Settings& settings, Rope& rope) {
  const auto factor = static_cast<float>(read_factor(settings));
  for (float& frequency : rope.frequencies) frequency /= factor;
}

// Only the first pairs turn, but they and their frequencies are laid out for the whole head.
void keep_proportion(Settings& settings, Rope& rope) {
  const double share = std::min(settings.positive_or(ScalingName(settings, "", "partial_rotary_factor"), 1), 1.0);
  const auto factor = static_cast<float>(settings.positive_or(ScalingName(settings, "", "factor"), 1));
  const auto turning = static_cast<uint32_t>(share * rope.pairs());
  for (uint32_t i = 0; i < rope.pairs(); ++i) rope.frequencies[i] = i < turning ? rope.frequencies[i] / factor : 0;
}

// Long waves are slowed by the factor, short ones are kept, and those between are blended.
void scale_as_llama3(Settings& settings, Rope& rope) {
  const auto factor = static_cast<float>(read_factor(settings));
  const auto low = static_cast<float>(settings.positive(ScalingName(settings, "", "low_freq_factor")));
  const auto high = static_cast<float>(settings.positive(ScalingName(settings, "", "high_freq_factor")));
  const auto context = static_cast<float>(read_original_context(settings));
  for (float& frequency : rope.frequencies) {
    const float wavelength = static_cast<float>(kTurn) / frequency;
    if (wavelength > context / low) {
      frequency /= factor;
    } else if (wavelength >= context / high) {
      const float kept = (context / wavelength - low) / (high - low);
      frequency = (1 - kept) * frequency / factor + kept * frequency;
    }
  }
}

struct StatedMagnitude {
  std::optional<double> whole;       // transformers' attention_factor
  std::optional<double> multiplier;  // vLLM's attn_factor, of the magnitude that the other settings give
};

// llama.cpp's converter writes both under one key. YaRN's magnitude is never below 1, and a multiplier is published to
// take it back towards 1.
StatedMagnitude read_stated_magnitude(Settings& settings) {
  const auto stated = [&](std::string_view gguf, std::string_view member) {
    const double value = settings.positive_or(ScalingName(settings, gguf, member), 0);
    return value > 0 ? std::optional(value) : std::nullopt;
  };
  if (const auto whole = stated("rope.scaling.yarn_attn_factor", "attention_factor")) {
    return settings.is_gguf() && *whole <= 1 ? StatedMagnitude{.multiplier = whole} : StatedMagnitude{.whole = whole};
  }
  return {.multiplier = stated("", "attn_factor")};
}

double derived_magnitude(Settings& settings, double factor) {
  if (settings.positive_or(kLogMultiplier, 0) > 0) return 1;
  const auto growth = [factor](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * portable::log(factor); };
  const double weight = settings.positive_or(ScalingName(settings, "", "mscale"), 0);
  const double weight_of_all = settings.positive_or(ScalingName(settings, "", "mscale_all_dim"), 0);
  return weight > 0 && weight_of_all > 0 ? growth(weight) / growth(weight_of_all) : growth(1);
}

// The pairs between which YaRN goes from keeping a frequency to slowing it by the whole factor.
struct Ramp {
  double first, last;
};

Ramp yarn_ramp(Settings& settings, const RopeOptions& options, double base, uint32_t head_size) {
  const double context = read_original_context(settings);
  const auto pair_with_turns = [&](double turns) {
    return head_size * portable::log(context / (turns * kTurn)) / (2 * portable::log(base));
  };
  Ramp ramp{
      pair_with_turns(settings.positive_or(ScalingName(settings, "rope.scaling.yarn_beta_fast", "beta_fast"), 32)),
      pair_with_turns(settings.positive_or(ScalingName(settings, "rope.scaling.yarn_beta_slow", "beta_slow"), 1))};
  if (settings.flag_or(ScalingName(settings, "rope.scaling.yarn_truncate", "truncate"),
                       !settings.is_gguf() || options.gguf_truncates)) {
    ramp = {std::floor(ramp.first), std::ceil(ramp.last)};
  }
  ramp = {std::max(ramp.first, 0.0), std::min(ramp.last, head_size - 1.0)};
  if (ramp.first == ramp.last) ramp.last += 0.001;
  return ramp;
}

void scale_as_yarn(Settings& settings, const RopeOptions& options, double base, uint32_t head_size, Rope& rope) {
  const double factor = read_factor(settings);
  const Ramp ramp = yarn_ramp(settings, options, base, head_size);
  const std::vector<float> periods = unscaled_periods(base, head_size);
  for (size_t i = 0; i < periods.size(); ++i) {
    const float along =
        (static_cast<float>(i) - static_cast<float>(ramp.first)) / static_cast<float>(ramp.last - ramp.first);
    const float kept = 1 - std::clamp(along, 0.0F, 1.0F);
    const float slowed = 1 / (static_cast<float>(factor) * periods[i]);
    rope.frequencies[i] = slowed * (1 - kept) + rope.frequencies[i] * kept;
  }
  const auto [whole, multiplier] = read_stated_magnitude(settings);
  rope.magnitude = static_cast<float>(whole.value_or(derived_magnitude(settings, factor) * multiplier.value_or(1)));
}

void slow_each_pair(Settings& settings, std::string_view member, Rope& rope) {
  const ScalingName name(settings, "", member);
  const std::vector<double> factors = settings.numbers(name);
  const auto is_sound = [](double factor) { return factor >= 1e-6 && factor <= 1e12; };
  if (factors.size() != rope.pairs() || !std::ranges::all_of(factors, is_sound)) {
    settings.refuse("{} must have {} positive numbers, one for each rotated pair", settings.key(name), rope.pairs());
    return;
  }
  for (size_t i = 0; i < factors.size(); ++i) rope.frequencies[i] /= static_cast<float>(factors[i]);
}

double long_rope_magnitude(Settings& settings, double short_context) {
  const double factor =
      settings.positive_or(ScalingName(settings, "", "factor"), settings.count(kContext, kMostContext) / short_context);
  const double growth = factor > 1 && short_context > 1 ? portable::log(factor) / portable::log(short_context) : 0;
  return settings.positive_or(ScalingName(settings, "", "attention_factor"), std::sqrt(1 + growth));
}

}  // namespace

Rope read_rope(Settings& settings, Tensors& tensors, const RopeOptions& options, uint32_t head_size) {
  refuse_other_rotations(settings, options, head_size);
  const bool interleaved = options.latent && settings.flag_or({"", "rope_interleave"}, true);
  const RopeStyle checkpoint_style = interleaved ? RopeStyle::kPairs : RopeStyle::kHalves;
  Rope rope{.style = settings.is_gguf() ? options.gguf_style : checkpoint_style};
  const double base = read_base(settings, options);
  for (const float period : unscaled_periods(base, head_size)) rope.frequencies.push_back(1 / period);

  const std::string_view type = read_type(settings);
  if (type == "linear") {
    scale_linearly(settings, rope);
  } else if (type == "llama3" && !settings.is_gguf()) {
    scale_as_llama3(settings, rope);
  } else if (type == "proportional" && !settings.is_gguf()) {
    keep_proportion(settings, rope);
  } else if (type == "yarn") {
    scale_as_yarn(settings, options, base, head_size, rope);
  } else if (type != "default" && type != "none" && !(options.has_long_rope && names_long_rope(settings))) {
    settings.refuse("{} is \"{}\"; the RoPE scalings of this family are linear, llama3, proportional{} and yarn",
                    settings.key(type_name(settings)), printable(type), options.has_long_rope ? ", longrope" : "");
  }
  rope.magnitude *= static_cast<float>(settings.positive_or({"rope.scaling.attn_factor", ""}, 1));
  if (settings.is_gguf() && tensors.has(kRopeDivisors)) rope.divisors = tensors.vector(kRopeDivisors, head_size / 2);

  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(rope.frequencies, is_finite) || !is_finite(rope.magnitude)) {
    settings.refuse("the settings beside {} give a rotation that is not finite", settings.key(type_name(settings)));
  }
  return rope;
}

Rope read_sliding_rope(Settings& settings, uint32_t head_size) {
  settings.require_neutral({"rope.dimension_count_swa", ""}, head_size, "rotating part of each head");
  for (const std::string_view member : settings.members(kSlidingObject)) {
    const std::string key = std::string(kSlidingObject) + "." + std::string(member);
    if (member == "partial_rotary_factor") {
      settings.require_neutral({"", key}, 1, "rotating part of each head");
    } else if (member != "rope_theta" && (member != "rope_type" || settings.text_or({"", key}, "") != "default")) {
      settings.refuse("{} asks for scaling the sliding layers' rotation, which is not supported", printable(key));
    }
  }
  constexpr Name kInner{"", "rope_parameters.sliding_attention.rope_theta"};
  return read_unscaled_rope(
      settings, settings.has(kInner) ? kInner : Name{"rope.freq_base_swa", "rope_local_base_freq"}, head_size);
}

Rope read_unscaled_rope(Settings& settings, Name name, uint32_t head_size) {
  const double base = settings.positive_or(name, RopeOptions{}.default_base);
  if (base <= 1) settings.refuse("{} is {}, but must be above 1", settings.key(name), base);
  Rope rope;
  for (const float period : unscaled_periods(base, head_size)) rope.frequencies.push_back(1 / period);
  return rope;
}

std::optional<LongRope> read_long_rope(Settings& settings, Tensors& tensors, Rope& rope) {
  constexpr std::string_view kShort = "rope_factors_short.weight", kLong = "rope_factors_long.weight";
  // llama.cpp's converter names no type, and gives the magnitude as rope.scaling.attn_factor.
  const bool has_tensors = settings.is_gguf() && tensors.has(kLong) && !rope.divisors.present();
  if (!names_long_rope(settings) && !has_tensors) return std::nullopt;
  const uint32_t short_context = read_original_context(settings);
  if (!settings.is_gguf()) rope.magnitude = static_cast<float>(long_rope_magnitude(settings, short_context));
  LongRope longer{short_context, rope};
  if (settings.is_gguf()) {
    rope.divisors = tensors.vector(kShort, rope.pairs());
    longer.rope.divisors = tensors.vector(kLong, rope.pairs());
  } else {
    slow_each_pair(settings, "short_factor", rope);
    slow_each_pair(settings, "long_factor", longer.rope);
  }
  return longer;
}

bool has_yarn_attn_factor(Settings& settings) {
  if (read_type(settings) != "yarn") return false;
  const auto [whole, multiplier] = read_stated_magnitude(settings);
  return multiplier || (whole && settings.positive_or(kLogMultiplier, 0) > 0);
}

double read_yarn_score_factor(Settings& settings) {
  if (read_type(settings) != "yarn") return 1;
  const double slope =
      settings.positive_or(kLogMultiplier, 0.1 * settings.positive_or(ScalingName(settings, "", "mscale_all_dim"), 0));
  const double growth = 1 + slope * portable::log(std::max(read_factor(settings), 1.0));
  return growth * growth;
}

uint32_t read_rope_context(Settings& settings) {
  const uint32_t context = settings.count(kContext, kMostContext);
  if (read_type(settings) != "yarn") return context;
  // Qwen's recipe for long contexts adds the scaling and leaves the stated length as it was.
  const double stretched = read_factor(settings) * read_original_context(settings);
  return static_cast<uint32_t>(std::clamp<double>(stretched, context, kMostContext));
}

}  // namespace plimsoll::modeling

// The sampling settings that a model's files ask for.
#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/sampler.h"

namespace plimsoll {
namespace {

void adopt(Sampling& sampling, float Sampling::* setting, std::optional<double> value) {
  if (!value || !(std::abs(*value) <= std::numeric_limits<float>::max())) return;
  Sampling changed = sampling;
  changed.*setting = static_cast<float>(*value);
  if (validate(changed).ok()) sampling = changed;
}

// Some files switch it off with -1.
void adopt_top_k(Sampling& sampling, std::optional<int64_t> value) {
  if (value) sampling.top_k = static_cast<uint32_t>(std::clamp<int64_t>(*value, 0, UINT32_MAX));
}

// What the file leaves out is as in transformers: a top_k of 50, and no sampling at all without do_sample.
Sampling from_generation_config(const Metadata& metadata) {
  Sampling sampling{.top_k = 50};
  adopt(sampling, &Sampling::temperature, metadata.number("generation.temperature"));
  adopt_top_k(sampling, metadata.integer("generation.top_k"));
  adopt(sampling, &Sampling::top_p, metadata.number("generation.top_p"));
  adopt(sampling, &Sampling::min_p, metadata.number("generation.min_p"));
  adopt(sampling, &Sampling::repeat_penalty, metadata.number("generation.repetition_penalty"));
  if (!metadata.flag("generation.do_sample").value_or(false)) sampling.temperature = 0;
  return sampling;
}

}  // namespace

Sampling default_sampling(const Metadata& metadata) {
  const auto first = metadata.values().lower_bound("generation.");
  if (first != metadata.values().end() && first->first.starts_with("generation.")) {
    return from_generation_config(metadata);
  }
  Sampling sampling{.temperature = 0.7F, .top_k = 40, .top_p = 0.95F};
  adopt(sampling, &Sampling::temperature, metadata.number("general.sampling.temp"));
  adopt_top_k(sampling, metadata.integer("general.sampling.top_k"));
  adopt(sampling, &Sampling::top_p, metadata.number("general.sampling.top_p"));
  adopt(sampling, &Sampling::min_p, metadata.number("general.sampling.min_p"));
  adopt(sampling, &Sampling::repeat_penalty, metadata.number("general.sampling.penalty_repeat"));
  return sampling;
}

}  // namespace plimsoll

#include "model/reader/settings.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace plimsoll::modeling {

Settings::Settings(const Catalogue& catalogue, std::string_view gguf_family, std::span<const DefaultSetting> defaults,
                   std::span<const Spelling> spellings)
    : catalogue_(catalogue), prefix_(is_gguf() ? std::string(gguf_family) + "." : ""), spellings_(spellings) {
  if (!members("text_config").empty()) prefix_ = "text_config.";
  if (is_gguf()) return;
  for (const DefaultSetting& each : defaults) defaults_.set(prefix_ + std::string(each.key), each.value);
}

const Metadata& Settings::holder(Name name) const {
  return catalogue_.metadata.contains(key(name)) ? catalogue_.metadata : defaults_;
}

std::string Settings::key(Name name) const {
  std::string bare(pick(name)), prefixed = prefix_ + bare;
  const Metadata& metadata = catalogue_.metadata;
  for (const auto& [usual, other] : spellings_) {
    if (is_gguf() || usual != bare || metadata.contains(prefixed)) continue;
    if (std::string spelled = prefix_ + std::string(other); metadata.contains(spelled)) return spelled;
  }
  return !is_gguf() && metadata.contains(bare) && !metadata.contains(prefixed) ? bare : prefixed;
}

bool Settings::has(Name name) const { return !pick(name).empty() && holder(name).contains(key(name)); }

std::vector<std::string_view> Settings::members(std::string_view object) const {
  std::vector<std::string_view> found;
  if (is_gguf()) return found;
  const auto& values = catalogue_.metadata.values();
  for (const std::string& prefix : {prefix_ + std::string(object) + ".", std::string(object) + "."}) {
    for (auto entry = values.lower_bound(prefix); entry != values.end() && entry->first.starts_with(prefix); ++entry) {
      found.push_back(std::string_view(entry->first).substr(prefix.size()));
    }
    if (!found.empty()) break;
  }
  return found;
}

uint32_t Settings::count(Name name, uint32_t most) {
  require(name);
  return count_or(name, most, 1);
}

uint32_t Settings::count_or(Name name, uint32_t most, uint32_t fallback) {
  if (!has(name)) return fallback;
  const auto value = holder(name).integer(key(name));
  const int least = fallback == 0 ? 0 : 1;
  if (!value) {
    refuse("{} must be one whole number", key(name));
  } else if (*value < least || std::cmp_greater(*value, most)) {
    refuse("{} is {}, but must be from {} to {}", key(name), *value, least, most);
  } else {
    return static_cast<uint32_t>(*value);
  }
  return fallback;
}

uint32_t Settings::count_of_layer(Name name, uint32_t layer, uint32_t most) {
  if (!has(name) || holder(name).number(key(name))) return count(name, most);
  const std::vector<double> counts = numbers(name);
  const double value = layer < counts.size() ? counts[layer] : 0;
  if (value >= 1 && value <= most && value == std::floor(value)) return static_cast<uint32_t>(value);
  refuse("{} must give layer {} a whole number from 1 to {}", key(name), layer, most);
  return 1;
}

float Settings::limit_of_layer(Name name, uint32_t layer) {
  const std::vector<double> limits = numbers(name);
  const double limit = limits.size() == 1 ? limits.front() : layer < limits.size() ? limits[layer] : 0;
  if (limit >= 0 && limit <= std::numeric_limits<float>::max()) return static_cast<float>(limit);
  refuse("{} gives layer {} the limit {}, but it must be 0 or positive", key(name), layer, limit);
  return 0;
}

double Settings::positive(Name name) {
  require(name);
  if (holder(name).number(key(name)) == 0) refuse("{} is 0, but must be positive", key(name));
  return positive_or(name, 1);
}

double Settings::positive_or(Name name, double fallback) {
  if (!has(name)) return fallback;
  const auto value = holder(name).number(key(name));
  if (!value) {
    refuse("{} must be one number", key(name));
  } else if (*value >= std::numeric_limits<float>::min() && *value <= std::numeric_limits<float>::max()) {
    return *value;
  } else if (!is_gguf() || *value != 0) {
    refuse("{} is {}, but must be positive and fit a float", key(name), *value);
  }
  return fallback;
}

bool Settings::flag_or(Name name, bool fallback) {
  if (!has(name)) return fallback;
  const auto value = holder(name).flag(key(name));
  if (!value) refuse("{} must be true or false", key(name));
  return value.value_or(fallback);
}

std::string_view Settings::text_or(Name name, std::string_view fallback) {
  if (!has(name)) return fallback;
  const auto value = holder(name).text(key(name));
  if (!value) refuse("{} must be text", key(name));
  return value.value_or(fallback);
}

std::vector<double> Settings::numbers(Name name) {
  if (!has(name)) return {};
  auto values = holder(name).numbers(key(name), *catalogue_.source);
  if (values.ok()) return *std::move(values);
  keep(values.error());
  return {};
}

StringList Settings::strings(Name name) {
  if (!has(name)) return {};
  auto values = holder(name).strings(key(name), *catalogue_.source);
  if (values.ok()) return *std::move(values);
  keep(values.error());
  return {};
}

void Settings::require_neutral(Name name, double neutral, std::string_view feature) {
  if (!has(name)) return;
  const auto value = holder(name).number(key(name));
  const bool unset = is_gguf() && value == 0;
  if (value != neutral && !unset) refuse("{} asks for {}, which is not supported", key(name), feature);
}

void Settings::require(Name name) {
  if (!has(name)) refuse("{} is missing from {}", key(name), is_gguf() ? "the metadata" : "config.json");
}

void Settings::keep(const Error& error) {
  if (status_.ok()) status_ = Error{error.kind, catalogue_.path + ": " + error.message};
}

std::string printable(std::string_view text) {
  constexpr size_t kMostCharacters = 120;
  std::string shown(text.substr(0, kMostCharacters));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return shown;
}

uint32_t Settings::multiple(Name name, uint32_t step, uint32_t most) {
  const uint32_t size = count(name, most);
  if (size % step == 0) return size;
  refuse("{} is {}, but must be a multiple of {}", key(name), size, step);
  return step;
}

}  // namespace plimsoll::modeling

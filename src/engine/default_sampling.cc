#include "engine/default_sampling.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "engine/sampler.h"

namespace plimsoll {
namespace {

constexpr Sampling kForChat{.temperature = 0.7F, .top_k = 40, .top_p = 0.95F};
constexpr std::string_view kGenerationPrefix = "generation.";

// A way of choosing tokens that the sampler lacks, and the value that switches it off.
struct Lacking {
  std::string_view name;
  double off;
};

constexpr auto kLackingInFolders = std::to_array<Lacking>({{"typical_p", 1},
                                                           {"epsilon_cutoff", 0},
                                                           {"eta_cutoff", 0},
                                                           {"top_h", 1},
                                                           {"penalty_alpha", 0},
                                                           {"num_beams", 1},
                                                           {"guidance_scale", 1},
                                                           {"no_repeat_ngram_size", 0},
                                                           {"min_length", 0},
                                                           {"min_new_tokens", 0}});
constexpr auto kListsLackingInFolders =
    std::to_array<std::string_view>({"bad_words_ids", "begin_suppress_tokens", "sequence_bias", "stop_strings"});
constexpr auto kLackingInGguf = std::to_array<Lacking>({{"xtc_probability", 0}, {"mirostat", 0}});

constexpr auto kSuppressed =
    std::to_array<std::string_view>({"generation.suppress_tokens", "tokenizer.ggml.suppress_tokens"});

// Null unless it is a list of numbers that a request could hold.
const std::vector<double>* find_short_list(const Metadata& metadata, std::string_view key) {
  const auto found = metadata.values().find(key);
  const auto* list = found != metadata.values().end() ? std::get_if<std::vector<double>>(&found->second) : nullptr;
  return list != nullptr && list->size() <= kMostLogitBiases ? list : nullptr;
}

// The settings under one prefix.
class Reader {
 public:
  Reader(const Metadata& metadata, std::string_view prefix) : metadata_(metadata), prefix_(prefix) {}

  bool has(std::string_view name) const { return metadata_.contains(key(name)); }

  // Files that were edited by hand have "0.6" and "true".
  std::optional<double> number(std::string_view name) {
    if (!has(name)) return std::nullopt;
    if (const std::optional<bool> flag = metadata_.flag(key(name))) return *flag ? 1 : 0;
    const std::string_view text = metadata_.text(key(name)).value_or("");
    if (text == "true" || text == "false") return text == "true" ? 1 : 0;
    double value = metadata_.number(key(name)).value_or(NAN);
    const char* end = text.data() + text.size();
    if (!text.empty() && std::from_chars(text.data(), end, value).ptr != end) value = NAN;
    if (std::abs(value) <= std::numeric_limits<float>::max()) return value;
    pass_over(name, "it is not a usable number");
    return std::nullopt;
  }

  void adopt(std::string_view name, float Sampling::* setting) {
    const std::optional<double> value = number(name);
    if (!value) return;
    Sampling changed = out.sampling;
    changed.*setting = static_cast<float>(*value);
    if (const Status valid = validate(changed); valid.ok()) {
      out.sampling = changed;
    } else {
      pass_over(name, valid.error().message);
    }
  }

  // Files write -1 for no limit.
  std::optional<double> adopt(std::string_view name, uint32_t Sampling::* setting) {
    const std::optional<double> value = number(name);
    if (value) out.sampling.*setting = static_cast<uint32_t>(std::clamp<double>(*value, 0, UINT32_MAX));
    return value;
  }

  void note_lacking(std::span<const Lacking> samplers) {
    for (const auto& [name, off] : samplers) {
      if (number(name).value_or(off) != off) pass_over(name, "that way of choosing tokens is not supported");
    }
  }

  // A list of lists is flattened to a key for each.
  void note_lacking_list(std::string_view name) {
    const auto found = metadata_.values().lower_bound(key(name));
    if (found == metadata_.values().end() || !found->first.starts_with(key(name))) return;
    const auto* numbers = std::get_if<std::vector<double>>(&found->second);
    if (numbers == nullptr || !numbers->empty()) pass_over(name, "send a logit bias or a stop string in its place");
  }

  SamplingDefaults out;

 private:
  std::string key(std::string_view name) const { return std::string(prefix_).append(name); }

  void pass_over(std::string_view name, std::string_view why) {
    out.warnings.push_back(fmt::format("the model's default for {} is not applied: {}", name, why));
  }

  const Metadata& metadata_;
  std::string_view prefix_;
};

// A file that states do_sample is read as in transformers, where top_k is 50 if left out. One that does not was written
// for vLLM and SGLang, which always sample and cut nothing unasked.
SamplingDefaults from_folder(Reader reader) {
  const std::optional<double> samples = reader.number("do_sample");
  if (samples) {
    reader.out.sampling.top_k = 50;
  } else if (!reader.has("temperature") && !reader.has("top_k") && !reader.has("top_p") && !reader.has("min_p")) {
    reader.out.sampling = kForChat;
  }
  reader.adopt("temperature", &Sampling::temperature);
  reader.adopt("top_k", &Sampling::top_k);
  reader.adopt("top_p", &Sampling::top_p);
  reader.adopt("min_p", &Sampling::min_p);
  reader.adopt("repetition_penalty", &Sampling::repeat_penalty);
  reader.adopt("presence_penalty", &Sampling::presence_penalty);
  reader.adopt("frequency_penalty", &Sampling::frequency_penalty);
  if (samples == 0) reader.out.sampling.temperature = 0;
  reader.note_lacking(kLackingInFolders);
  for (const std::string_view name : kListsLackingInFolders) reader.note_lacking_list(name);
  return std::move(reader.out);
}

SamplingDefaults from_gguf(Reader reader) {
  reader.out.sampling = kForChat;
  reader.adopt("temp", &Sampling::temperature);
  reader.adopt("top_k", &Sampling::top_k);
  reader.adopt("top_p", &Sampling::top_p);
  reader.adopt("min_p", &Sampling::min_p);
  reader.adopt("penalty_repeat", &Sampling::repeat_penalty);
  if (reader.adopt("penalty_last_n", &Sampling::repeat_window) == 0) reader.out.sampling.repeat_penalty = 1;
  reader.note_lacking(kLackingInGguf);
  return std::move(reader.out);
}

SamplingDefaults from_either(const Metadata& metadata) {
  const auto first = metadata.values().lower_bound(kGenerationPrefix);
  if (first != metadata.values().end() && first->first.starts_with(kGenerationPrefix)) {
    return from_folder({metadata, kGenerationPrefix});
  }
  // Older folders keep these in config.json. Many more hold a dump of transformers' defaults there, which says nothing.
  if (metadata.flag("do_sample").value_or(false)) return from_folder({metadata, ""});
  return from_gguf({metadata, "general.sampling."});
}

}  // namespace

SamplingDefaults read_sampling_defaults(const Metadata& metadata) {
  SamplingDefaults defaults = from_either(metadata);
  for (const std::string_view key : kSuppressed) {
    if (!metadata.contains(key) || find_short_list(metadata, key) != nullptr) continue;
    defaults.warnings.push_back(fmt::format(
        "the model's suppress_tokens is not applied: it is not a list of up to {} token ids", kMostLogitBiases));
  }
  return defaults;
}

void add_suppressed_tokens(const Metadata& metadata, uint32_t vocabulary, std::vector<LogitBias>& biases) {
  for (const std::string_view key : kSuppressed) {
    const std::vector<double>* ids = find_short_list(metadata, key);
    if (ids == nullptr) continue;
    for (const double id : *ids) {
      const bool is_token = id >= 0 && id < vocabulary;
      if (!is_token || std::ranges::count(biases, static_cast<Token>(id), &LogitBias::token) > 0) continue;
      biases.push_back({static_cast<Token>(id), -std::numeric_limits<float>::infinity()});
    }
  }
}

}  // namespace plimsoll

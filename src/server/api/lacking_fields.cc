#include "server/api/lacking_fields.h"

#include <algorithm>
#include <initializer_list>

namespace plimsoll::server {
namespace {

using Keys = std::initializer_list<const char*>;

constexpr const char* kOtherSamplers = "use temperature, top_k, top_p, min_p and the penalties";
constexpr const char* kOtherConstraints = "use a JSON schema, a regular expression or a list of choices";

void refuse(const Field& field, std::string_view remedy) { field.refuse("is not supported; " + std::string(remedy)); }

void refuse_if_set(const Field& object, Keys keys, const char* remedy) {
  for (const char* key : keys) {
    if (object[key].is_set()) refuse(object[key], remedy);
  }
}

// Values from `least` to `most` switch these off.
void refuse_outside(const Field& body, Keys keys, double least, double most, const char* remedy) {
  for (const char* key : keys) {
    const std::optional<double> value = body[key].number();
    if (value && (*value < least || *value > most)) refuse(body[key], remedy);
  }
}

bool has_penalties(const Sampling& sampling) {
  return sampling.repeat_penalty != 1 || sampling.presence_penalty != 0 || sampling.frequency_penalty != 0;
}

// llama.cpp applies only the samplers that are listed, in their order.
void check_order(const Field& listed, const Sampling& sampling) {
  if (!listed.is_set()) return;
  const bool samples = sampling.temperature != 0;
  const std::pair<std::string_view, bool> steps[] = {{"penalties", has_penalties(sampling)},
                                                     {"temperature", sampling.temperature != 1},
                                                     {"top_k", samples && sampling.top_k != 0},
                                                     {"top_p", samples && sampling.top_p < 1},
                                                     {"min_p", samples && sampling.min_p > 0}};
  std::vector<std::string_view> ours, theirs;
  for (const auto& [name, has_effect] : steps) {
    if (has_effect) ours.push_back(name);
  }
  listed.for_each([&](const Field& name) {
    if (std::ranges::count(ours, name.text()) > 0) theirs.push_back(name.text());
  });
  // The temperature does not change which tokens are the likeliest.
  for (size_t i = 0; i + 1 < theirs.size(); ++i) {
    if (theirs[i] == "top_k" && theirs[i + 1] == "temperature") std::swap(theirs[i], theirs[i + 1]);
  }
  if (theirs != ours) listed.refuse("must list penalties, temperature, top_k, top_p and min_p, in that order");
}

void refuse_samplers(const Field& body, const Sampling& sampling) {
  constexpr double kAny = std::numeric_limits<double>::infinity();
  refuse_outside(body, {"typical_p", "typical", "tfs_z", "tfs"}, 1, kAny, kOtherSamplers);
  refuse_outside(
      body,
      {"top_a", "top_n_sigma", "xtc_probability", "dynatemp_range", "dry_multiplier", "mirostat", "mirostat_mode",
       "adaptive_target", "smoothing_factor", "epsilon_cutoff", "eta_cutoff", "no_repeat_ngram_size", "penalty_alpha"},
      -kAny, 0, kOtherSamplers);
  refuse_outside(body, {"min_keep", "num_beams"}, -kAny, 1, kOtherSamplers);
  refuse_outside(body, {"guidance_scale"}, 1, 1, kOtherSamplers);
  refuse_if_set(body, {"use_beam_search", "logits_processors", "custom_logit_processor", "repetition_detection"},
                kOtherSamplers);
  if (sampling.presence_penalty != 0 || sampling.frequency_penalty != 0) {
    refuse_outside(body, {"repeat_last_n"}, -1, 0, "presence and frequency count the whole reply, so use -1 with them");
  }
  check_order(body["samplers"], sampling);
  refuse_outside(body, {"min_tokens", "n_indent", "t_max_predict_ms"}, -kAny, 0, "use max_tokens, stop or ignore_eos");
}

}  // namespace

void refuse_what_is_lacking(const Field& body, const Sampling& sampling) {
  refuse_samplers(body, sampling);
  refuse_if_set(body, {"grammar", "guided_grammar", "ebnf", "structural_tag", "guided_whitespace_pattern"},
                kOtherConstraints);
  refuse_if_set(body["structured_outputs"], {"grammar", "structural_tag", "whitespace_pattern"}, kOtherConstraints);
  refuse_if_set(body["structured_outputs"], {"disable_any_whitespace", "disable_additional_properties"},
                "leave it out");
  refuse_if_set(body, {"allowed_token_ids", "bad_words"}, "use logit_bias or a constraint");
  refuse_if_set(body, {"logprob_token_ids", "post_sampling_probs", "return_token_ids", "return_tokens_as_token_ids"},
                "use logprobs, which give the model's own scores and each token's id");
  if (body["prompt_logprobs"].present()) refuse(body["prompt_logprobs"], "use echo and logprobs on /v1/completions");
  refuse_if_set(body, {"truncate_prompt_tokens"}, "shorten the prompt yourself");
  refuse_if_set(body, {"chat_template"}, "start the server with --chat-template");
  refuse_if_set(body, {"documents"}, "put them in a message, or in chat_template_kwargs if the template reads them");
  refuse_if_set(body, {"mcp_servers"}, "send the tools, and run their calls yourself");
  refuse_if_set(body, {"cache_salt"}, "all callers share one cache, so run a server for each that must not");
  refuse_if_set(body, {"include_stop_str_in_output", "lora", "prompt_embeds"}, "leave it out");
  if (body["skip_special_tokens"].flag() == false) {
    body["skip_special_tokens"].refuse("must be true; logprobs list the special tokens");
  }
}

}  // namespace plimsoll::server

#include "server/api/common_fields.h"

#include <algorithm>
#include <charconv>

#include "server/api/lacking_fields.h"
#include "server/limits.h"

namespace plimsoll::server {
namespace {

constexpr size_t kMostStopStrings = 256;
constexpr double kLargestBias = 1e9;  // it outweighs any logit, and sums of it stay finite
constexpr const char* kAnyObject = R"({"type":"object"})";

void adopt(const Field& field, float& setting) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  setting = static_cast<float>(std::clamp(field.number().value_or(setting), -kLargest, kLargest));
}

void read_sampling(const Field& body, Sampling& sampling) {
  adopt(body["temperature"], sampling.temperature);
  adopt(body["top_p"], sampling.top_p);
  adopt(body["min_p"], sampling.min_p);
  adopt(body["repeat_penalty"] | body["repetition_penalty"], sampling.repeat_penalty);
  adopt(body["presence_penalty"], sampling.presence_penalty);
  adopt(body["frequency_penalty"], sampling.frequency_penalty);
  if (const auto top_k = body["top_k"].integer(-1, UINT32_MAX)) sampling.top_k = std::max<int64_t>(*top_k, 0);
  // Some clients send -1 for no seed.
  if (const int64_t seed = body["seed"].integer(INT64_MIN, INT64_MAX).value_or(-1); seed != -1)
    sampling.seed = static_cast<uint64_t>(seed);
  if (body["do_sample"].flag() == false) sampling.temperature = 0;
  const std::optional<int64_t> window = body["repeat_last_n"].integer(-1, UINT32_MAX);
  if (window) sampling.repeat_window = std::max<int64_t>(*window, 0);
  if (window == 0) {
    sampling.repeat_penalty = 1;
    sampling.presence_penalty = sampling.frequency_penalty = 0;
  }
}

void read_max_tokens(const Field& body, uint32_t fewest, Request& request) {
  const Field field = body["max_output_tokens"] | body["max_completion_tokens"] | body["max_tokens"] |
                      body["n_predict"] | body["max_new_tokens"];
  const std::optional<double> count = field.number();
  if (count == -1 || count >= UINT32_MAX) {
    request.max_tokens.reset();
  } else if (count) {
    request.max_tokens = field.integer(fewest, UINT32_MAX);
  }
}

Token checked_token(const Field& field, int64_t id, const Model& model) {
  if (id >= 0 && id < model.vocabulary_size()) return static_cast<Token>(id);
  field.refuse("is not a token id of this model, whose last is " + std::to_string(model.vocabulary_size() - 1));
  return 0;
}

Token read_token(const Field& field, const Model& model) {
  return checked_token(field, field.required().integer(INT64_MIN, INT64_MAX).value_or(0), model);
}

// OpenAI's {"id": bias}, and llama.cpp's [[id, bias]]. There a text stands for each of its tokens, and false bans.
void read_logit_bias(const Field& biases, const Model& model, std::vector<LogitBias>& read) {
  const auto add = [&](Token token, const Field& value) {
    const double bias =
        value.is_flag() && value.flag() == false ? -kLargestBias : value.required().number().value_or(0);
    if (read.size() == kMostLogitBiases) {
      return biases.refuse("may hold " + std::to_string(kMostLogitBiases) + " tokens at most");
    }
    constexpr float kBan = -std::numeric_limits<float>::infinity();
    read.push_back({token, bias <= -kLargestBias ? kBan : static_cast<float>(std::min(bias, kLargestBias))});
  };
  const auto add_text = [&](std::string_view text, const Field& value) {
    if (text.size() > kMostLogitBiases) return biases.refuse("holds a text that is too long; give its token ids");
    const Result<std::vector<Token>> tokens = model.vocabulary().tokenize(text);
    if (!tokens.ok()) return biases.refuse("holds a text that has no tokens: " + tokens.error().message);
    for (const Token token : *tokens) add(token, value);
  };
  if (biases.is_list()) {
    return biases.for_each([&](const Field& pair) {
      if (pair.size() != 2) return pair.refuse("must be a token and its bias");
      pair.at(0).is_text() ? add_text(pair.at(0).text(), pair.at(1)) : add(read_token(pair.at(0), model), pair.at(1));
    });
  }
  biases.for_each_member([&](std::string_view key, const Field& value) {
    int64_t id = -1;
    const bool is_id = std::from_chars(key.begin(), key.end(), id).ptr == key.end();
    is_id ? add(checked_token(value, id, model), value) : add_text(key, value);
  });
}

void read_stop_tokens(const Field& ids, const Model& model, std::vector<Token>& read) {
  if (ids.size() > kMostStopTokens) return ids.refuse("may hold " + std::to_string(kMostStopTokens) + " ids at most");
  ids.for_each([&](const Field& id) { read.push_back(read_token(id, model)); });
}

// Gathers the one constraint that a body may have, from whichever fields spell it.
class Constraint {
 public:
  explicit Constraint(Conversation& chat) : chat_(chat) {}

  void format(const Field& format) {
    if (!format.is_set()) return;
    const std::string_view type = format["type"].text();
    const Field given = format["json_schema"]["schema"] | format["schema"];
    if (type == "json_schema") {
      schema(given.present() ? given : (format["json_schema"] | format)["schema"].required());
    } else if (type == "json_object") {
      given.is_set() ? schema(given) : any_object(format);
    } else if (type != "text") {
      format["type"].refuse_value("use text, json_object or json_schema");
    }
  }

  void any_object(const Field& field) { any_object_ = field; }

  // vLLM also takes the schema's text.
  void schema(const Field& field) {
    if (!field.present() || (field.is_text() && !field.is_set())) return;
    std::string text = field.any_text();
    if (text != chat_.response_schema && is_first(field)) chat_.response_schema = std::move(text);
  }

  void pattern(const Field& field) {
    if (field.is_set() && is_first(field)) chat_.response_pattern = field.text();
  }

  void choices(const Field& field) {
    if (!field.is_set() || !is_first(field)) return;
    field.for_each([&](const Field& choice) { chat_.response_choices.emplace_back(choice.required().text()); });
  }

  // A schema says more than a wish for JSON does, and clients send both.
  bool finish() {
    if (any_object_ && !chat_.response_schema && is_first(*any_object_)) chat_.response_schema = kAnyObject;
    return first_.has_value();
  }

 private:
  bool is_first(const Field& field) {
    if (first_) field.refuse("does not go with " + first_->path() + "; send one constraint");
    return !std::exchange(first_, field);
  }

  Conversation& chat_;
  std::optional<Field> first_, any_object_;
};

}  // namespace

void read_choices(const Field& body, size_t prompts, Task& task) {
  task.replies = (body["n"] | body["n_cmpl"]).integer(1, kMostChoices).value_or(1);
  if (prompts * task.replies > kMostChoices)
    return body["prompt"].refuse("and n come to more than " + std::to_string(kMostChoices) + " replies; send fewer");
  task.choices = prompts * task.replies;
}

void read_settings(const Field& body, uint32_t fewest_tokens, Task& task) {
  Request& request = task.request;
  task.stream = body["stream"].flag().value_or(false);
  request.ignore_eos = body["ignore_eos"].flag().value_or(false);
  read_sampling(body, request.sampling);
  request.sampling.stream = task.choice % task.replies;
  for (const char* key : {"n", "n_cmpl", "best_of"}) {
    if (body[key].integer(1, INT32_MAX) > task.replies)
      body[key].refuse("is supported only as n, in chat and text completions");
  }
  read_max_tokens(body, fewest_tokens, request);
  read_logit_bias(body["logit_bias"], *task.model, request.logit_bias);
  read_stop_tokens(body["stop_token_ids"], *task.model, request.stop_tokens);
  refuse_what_is_lacking(body, request.sampling);
}

std::vector<std::string> read_stops(const Field& body) {
  std::vector<std::string> stops;
  for (const Field& stop : {body["stop"], body["stop_sequences"]}) {
    const auto add = [&](const Field& one) {
      if (one.text().empty()) return;
      if (stops.size() < kMostStopStrings) return stops.push_back(one.name());
      stop.refuse("may hold " + std::to_string(kMostStopStrings) + " strings at most");
    };
    stop.is_list() ? stop.for_each(add) : add(stop);
  }
  return stops;
}

void read_logprobs(const Field& body, Task& task) {
  const Field logprobs = body["logprobs"];  // a flag, or itself the count
  const Field count = body["top_logprobs"] | (logprobs.is_flag() ? body["n_probs"] : logprobs | body["n_probs"]);
  task.request.top_logprobs = count.integer(0, kMostTopLogprobs).value_or(0);
  task.logprobs = task.request.top_logprobs > 0 || (logprobs.is_flag() ? logprobs.is_set() : logprobs.present());
}

bool read_constraint(const Field& body, Conversation& chat) {
  Constraint constraint(chat);
  const Field outputs = body["structured_outputs"];
  for (const Field& format :
       {body["response_format"], body["text"].find("format"), body["output_config"]["format"], body["output_format"]}) {
    constraint.format(format);
  }
  for (const Field& schema : {body["json_schema"], body["guided_json"], outputs["json"]}) constraint.schema(schema);
  for (const Field& pattern : {body["guided_regex"], body["regex"], outputs["regex"]}) constraint.pattern(pattern);
  for (const Field& choices : {body["guided_choice"], outputs["choice"]}) constraint.choices(choices);
  if (outputs["json_object"].flag() == true) constraint.any_object(outputs["json_object"]);
  return constraint.finish();
}

}  // namespace plimsoll::server

#include "server/api/common_fields.h"

#include <algorithm>

#include "server/limits.h"

namespace plimsoll::server {
namespace {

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
  if (const int64_t seed = body["seed"].integer(INT64_MIN, INT64_MAX).value_or(-1); seed != -1) {
    sampling.seed = static_cast<uint64_t>(seed);
    sampling.stream = 0;
  }
}

}  // namespace

void read_settings(const Field& body, const Field& max_tokens, Task& task) {
  task.stream = body["stream"].flag().value_or(false);
  task.request.ignore_eos = body["ignore_eos"].flag().value_or(false);
  read_sampling(body, task.request.sampling);
  if (max_tokens.number().value_or(-1) != -1) {  // some clients send -1 for no limit
    task.request.max_tokens = std::min<int64_t>(max_tokens.integer(1, INT64_MAX).value_or(1), UINT32_MAX);
  }
  if (body["n"].integer(1, INT32_MAX) > 1) body["n"].refuse("must be 1; send a request for each reply");
  if (const Field bias = body["logit_bias"]; bias.json().size() > 2) bias.refuse("is not supported; leave it out");
}

std::vector<std::string> read_stops(const Field& stop) {
  std::vector<std::string> stops;
  const auto add = [&](const Field& one) {
    if (stops.size() == kMostStops) stop.refuse("may hold " + std::to_string(kMostStops) + " strings at most");
    if (!one.text().empty()) stops.push_back(one.name());
  };
  stop.is_list() ? stop.for_each(add) : add(stop);
  return stops;
}

Role read_role(const Field& role) {
  const std::string_view name = role.text();
  if (name == "system" || name == "developer") return Role::kSystem;
  if (name == "assistant") return Role::kAssistant;
  if (name == "tool") return Role::kTool;
  if (name != "user") role.refuse_value("use system, developer, user, assistant or tool");
  return Role::kUser;
}

void add_paragraph(std::string_view paragraph, std::string& text) {
  if (!text.empty() && !paragraph.empty()) text += '\n';
  text += paragraph;
}

void add_text_part(const Field& part, std::string& text) {
  if (part.is_text()) return add_paragraph(part.text(), text);
  const std::string_view type = part["type"].text();
  if (type == "refusal") return add_paragraph(part["refusal"].text(), text);
  if (type != "text" && !type.ends_with("_text")) part["type"].refuse_value("this server reads only text");
  add_paragraph(part["text"].required().text(), text);
}

std::string read_content(const Field& content) {
  if (!content.is_list()) return std::string(content.text());
  std::string text;
  content.for_each([&](const Field& part) { add_text_part(part, text); });
  return text;
}

ToolChoice read_tool_choice(const Field& choice) {
  if (choice.text() == "none") return ToolChoice::kNone;
  if (choice.text() == "required") return ToolChoice::kRequired;
  if (choice.present() && choice.text() != "auto") choice.refuse_value("use auto, none or required, or name a tool");
  return ToolChoice::kAuto;
}

std::optional<std::string> read_response_schema(const Field& format, const Field& schema) {
  const std::string_view type = format["type"].text();
  if (type == "json_schema") return schema.required().json();
  if (type == "json_object") return R"({"type":"object"})";
  if (format.present() && type != "text") format["type"].refuse_value("use text, json_object or json_schema");
  return {};
}

void read_effort(const Field& effort, Conversation& chat) {
  const std::string_view level = effort.text();
  if (effort.present() && !chat.thinking) chat.thinking = level != "none";
  if (level == "minimal" || level == "low") chat.effort = "low";
  if (level == "medium") chat.effort = "medium";
  if (level == "high" || level == "xhigh" || level == "max") chat.effort = "high";
}

}  // namespace plimsoll::server

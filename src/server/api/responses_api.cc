// POST /v1/responses
#include "server/api/chat_fields.h"
#include "server/api/common_fields.h"
#include "server/api/history.h"
#include "server/api/lark.h"
#include "server/api/responses_writer.h"

namespace plimsoll::server {
namespace {

constexpr size_t kMostLarkBytes = 64 << 10;  // a short grammar can make a long pattern
constexpr const char* kNoState = "needs stored state, and this server keeps none; send all input, with store false";

std::string function_name(std::string_view space, const std::string& name) {
  return space.empty() ? name : std::string(space) + "__" + name;
}

std::string chosen_function(const Field& choice) {
  return function_name(choice["namespace"].text(), choice["name"].name());
}

// What a custom tool's input must match, if anything.
std::optional<std::string> custom_pattern(const Field& format) {
  if (!format.present() || format["type"].text() == "text") return {};
  const Field syntax = format["syntax"], definition = format["definition"];
  if (syntax.text() == "regex") return std::string(definition.required().text());
  if (syntax.text() != "lark") syntax.refuse_value("use lark or regex");
  const Result<std::string> pattern = lark_as_regex(definition.required().text());
  if (pattern.ok()) return *pattern;
  definition.refuse(pattern.error().message + "; simplify it, or use a function with a JSON schema");
  return {};
}

std::string custom_parameters(const std::optional<std::string>& pattern) {
  return json_text([&](JsonWriter& json) {
    json.object().field("type", "object").object("properties").object("input").field("type", "string");
    if (pattern) json.key("pattern").joined({"^(?:", *pattern, ")$"});
    json.end().end().list("required").value("input").end().field("additionalProperties", false).end();
  });
}

class InputReader {
 public:
  explicit InputReader(Conversation& chat) : chat_(chat), history_(chat) {}

  std::vector<ToolAlias> read(const Field& body) && {
    body["tools"].for_each([&](const Field& tool) { read_tool(tool, "", false); });
    if (body["instructions"].is_set()) history_.add(Role::kSystem, Content(body["instructions"]));
    if (const Field input = body["input"]; input.is_list()) {
      input.for_each([&](const Field& item) { read_item(item); });
    } else {
      history_.add(Role::kUser, {}).content = input.required().text();
    }
    history_.finish(body, false);
    read_openai_tool_choice(body, &chosen_function, chat_);
    provided_.finish(chat_);
    return std::move(aliases_);
  }

 private:
  // Reasoning, text and calls that follow each other are one turn.
  void read_item(const Field& item) {
    const std::string type = item["type"].any_text();
    const bool has_call_id = item["call_id"].present();
    if (type == "item_reference" || (type.empty() && item["id"].present() && !item["role"].present())) {
      item.refuse(kNoState);
    } else if (type.empty() || type == "message") {
      if (item["role"].any_text() != "assistant") return void(history_.add(item["role"], Content(item["content"])));
      add_paragraph(Content(item["content"]).text, history_.assistant_turn().content);
    } else if (type == "reasoning") {
      const Content thought(item["content"].is_set() ? item["content"] : item["summary"]);
      add_paragraph(thought.text, history_.assistant_turn().reasoning);
    } else if (type == "additional_tools" || type == "tool_search_output") {
      std::string names;
      item["tools"].for_each([&](const Field& tool) {
        read_tool(tool, "", true);
        add_paragraph(tool["name"].any_text(), names);
      });
      if (has_call_id) history_.add_result(item["call_id"], item["output"]).content = std::move(names);
    } else if (type.ends_with("_output")) {
      history_.add_result(item["call_id"] | item["id"], item["output"]);
    } else if (type.ends_with("_call") && (has_call_id || item["name"].present()) && type != "mcp_call") {
      history_.assistant_turn().calls.push_back(read_call(item, type));
    } else {
      Content odd;
      odd.leave_out(item["type"], "send messages, reasoning, tool calls and their outputs");
      if (type.ends_with("_call")) return add_paragraph(odd.text, history_.assistant_turn().content);
      history_.add(Role::kUser, std::move(odd));
    }
  }

  // A call of a provider's own tool, such as shell_call, is shown as that of a function.
  static ToolCall read_call(const Field& item, std::string_view type) {
    const std::string space = item["namespace"].is_set() ? past_tool_name(item["namespace"]) : "";
    return {item["call_id"].any_text(), function_name(space, past_tool_name(item["name"] | item["type"])),
            type == "custom_tool_call" ? custom_arguments(item["input"])
                                       : (item["arguments"] | item["action"] | item["operation"]).any_text()};
  }

  // A history may load the same tool again and again.
  void read_tool(const Field& tool, const std::string& space, bool in_history) {
    const std::string_view type = tool["type"].required().text();
    if (type == "namespace" && space.empty()) {
      const std::string name = tool["name"].name();
      return tool["tools"].for_each([&](const Field& member) { read_tool(member, name, in_history); });
    }
    const bool custom = type == "custom";
    if (!custom && type != "function") return in_history ? void() : provided_.add(tool["type"]);
    const std::string name = tool["name"].name(), function = function_name(space, name);
    if (in_history && std::ranges::count(chat_.tools, function, &Tool::name) > 0) return;
    custom ? add_custom_tool(tool, function) : void(add_tool(tool, function, tool["parameters"].json(), chat_));
    if (custom || !space.empty()) aliases_.push_back({function, space, name, custom});
  }

  void add_custom_tool(const Field& tool, const std::string& function) {
    const Field format = tool["format"];
    const std::optional<std::string> pattern = custom_pattern(format);
    Tool& added = add_tool(tool, function, custom_parameters(pattern), chat_);
    added.strict = pattern.has_value();
    if (!pattern || format["syntax"].text() != "lark") return;
    add_paragraph("The input follows this grammar:", added.description);
    add_paragraph(format["definition"].text(), added.description);
    lark_bytes_ += added.parameters.size();
    if (lark_bytes_ > kMostLarkBytes) format.refuse("is one of too many grammars; send fewer");
  }

  Conversation& chat_;
  History history_;
  size_t lark_bytes_ = 0;
  ProviderTools provided_;
  std::vector<ToolAlias> aliases_;
};

void read_response(const Field& body, Task& task) {
  for (const char* stored : {"previous_response_id", "conversation", "prompt"}) {
    if (body[stored].present()) body[stored].refuse(kNoState);
  }
  if (body["background"].flag() == true) body["background"].refuse("is not supported; use stream");

  Conversation& chat = task.prompt.emplace<Conversation>();
  std::vector<ToolAlias> aliases = InputReader(chat).read(body);
  read_chat_settings(body, chat);
  read_settings(body, 1, task);
  read_logprobs(body, task);
  body["include"].for_each([&](const Field& extra) {
    if (extra.text() == "message.output_text.logprobs") task.logprobs = true;
  });
  task.writer = make_responses_writer(body, std::move(aliases));
}

}  // namespace

const Api kResponsesApi{read_response, write_openai_error, true};

}  // namespace plimsoll::server

// A tokenizer with a token for each byte and each tag, and small templates in every syntax of tool calls.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "text/chat/chat.h"
#include "text/grammar/matcher.h"
#include "text/memory_folder.h"

namespace plimsoll {

using Json = nlohmann::ordered_json;

// A byte's token is its value. All the tags are control tokens.
inline const Tokenizer& byte_tokenizer() {
  static const Tokenizer tokenizer = [] {
    Json file = Json::parse(R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
        "model": {"merges": []}})");
    for (int byte = 0, hidden = 256; byte < 256; ++byte) {
      const int code = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : hidden++;
      const std::string letter =
          code < 128 ? std::string(1, static_cast<char>(code))
                     : std::string{static_cast<char>(0xC0 + code / 64), static_cast<char>(0x80 + code % 64)};
      file["model"]["vocab"][letter] = byte;
    }
    int id = 256;
    for (const char* tag : {"<|im_end|>",
                            "<|im_start|>",
                            "<think>",
                            "</think>",
                            "<tool_call>",
                            "</tool_call>",
                            "<arg_key>",
                            "</arg_key>",
                            "<arg_value>",
                            "</arg_value>",
                            "<｜tool▁calls▁begin｜>",
                            "<｜tool▁calls▁end｜>",
                            "<｜tool▁call▁begin｜>",
                            "<｜tool▁call▁end｜>",
                            "<｜tool▁sep｜>",
                            "｜DSML｜",
                            "<|python_tag|>",
                            "<|start|>",
                            "<|channel|>",
                            "<|constrain|>",
                            "<|message|>",
                            "<|end|>",
                            "<|call|>",
                            "<|return|>",
                            "[THINK]",
                            "[/THINK]",
                            "[TOOL_CALLS]",
                            "[CALL_ID]",
                            "[ARGS]",
                            "<|tool_calls_section_begin|>",
                            "<|tool_calls_section_end|>",
                            "<|tool_call_begin|>",
                            "<|tool_call_argument_begin|>",
                            "<|tool_call_end|>",
                            "<|tool_call|>",
                            "<|tool_call>",
                            "<tool_call|>",
                            "<|\"|>",
                            "<|channel>",
                            "<channel|>",
                            "<|eom|>",
                            "<|message_model|>",
                            "<|content_thinking|>",
                            "<|content_text|>",
                            "<|content_invoke_tool_json|>",
                            "<|end_message|>"}) {
      file["added_tokens"].push_back({{"id", id++}, {"content", tag}, {"special", true}, {"normalized", false}});
    }
    return *Tokenizer::load(folder_catalogue({{"tokenizer.json", file.dump()}}));
  }();
  return tokenizer;
}
constexpr Token kEndOfTurn = 256;

inline std::string spelled(const std::vector<Token>& tokens) {
  std::string text;
  for (const Token token : tokens) text += byte_tokenizer().spelling(token);
  return text;
}

// The bytes before a tag need not be UTF-8.
inline std::vector<Token> tokens_of(std::string_view text) {
  std::vector<Token> tokens;
  while (!text.empty()) {
    Token token = static_cast<uint8_t>(text[0]);
    for (auto tag = kEndOfTurn; tag < static_cast<Token>(byte_tokenizer().size()); ++tag) {
      if (text.starts_with(byte_tokenizer().spelling(tag))) token = tag;
    }
    tokens.push_back(token);
    text.remove_prefix(byte_tokenizer().spelling(token).size());
  }
  return tokens;
}

struct Dialect {
  std::string name;
  std::string call;  // Jinja, for the function `f`
  std::string before;
  std::string after;

  std::string source(const std::string& opening = "") const {
    return "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|im_start|>{{ m.role }} "
           "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
           "{% if m.tool_calls %}" +
           before + "{% for c in m.tool_calls %}{% set f = c.function %}" + call + "{% endfor %}" + after +
           "{% endif %}<|im_end|>{% endfor %}<|im_start|>assistant " + opening;
  }
};

inline std::vector<Dialect> dialects() {
  const std::string each = "{% for k, v in f.arguments.items() %}";
  const std::string value = "{{ v if v is string else v | tojson }}";
  const std::string json = "{{ f.arguments | tojson }}";
  const std::string begin = "<｜tool▁calls▁begin｜>";
  const std::string end = "<｜tool▁calls▁end｜>";
  const std::string xml = "\n<function={{ f.name }}>\n" + each + "<parameter={{ k }}>\n" + value +
                          "\n</parameter>\n{% endfor %}</function>\n";
  const std::string dsml = "<｜DSML｜invoke name=\"{{ f.name }}\">\n" + each +
                           "<｜DSML｜parameter name=\"{{ k }}\" string=\"{{ (v is string) | tojson }}\">" + value +
                           "</｜DSML｜parameter>\n{% endfor %}</｜DSML｜invoke>\n";
  const std::string bare =
      R"({% macro bare(v) %}{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}{{ '{' }})"
      "{% for k, x in v.items() %}{{ k }}:{{ bare(x) }}{{ ',' if not loop.last }}{% endfor %}}"
      "{% elif v is sequence %}[{% for x in v %}{{ bare(x) }}{{ ',' if not loop.last }}{% endfor %}]"
      "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}";
  return {
      {"QwenJson", "<tool_call>\n{\"name\": \"{{ f.name }}\", \"arguments\": " + json + "}\n</tool_call>"},
      {"QwenXml", "<tool_call>" + xml + "</tool_call>"},
      {"Glm", "<tool_call>{{ f.name }}" + each + "<arg_key>{{ k }}</arg_key>\n<arg_value>" + value +
                  "</arg_value>{% endfor %}</tool_call>"},
      {"DeepSeekV3",
       "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{{ f.name }}\n```json\n" + json + "\n```<｜tool▁call▁end｜>", begin,
       end},
      {"DeepSeekV31", "<｜tool▁call▁begin｜>{{ f.name }}<｜tool▁sep｜>" + json + "<｜tool▁call▁end｜>", begin, end},
      {"DeepSeekV32", dsml, "<｜DSML｜function_calls>\n", "</｜DSML｜function_calls>"},
      {"DeepSeekV4", dsml, "<｜DSML｜tool_calls>\n", "</｜DSML｜tool_calls>"},
      {"Zaya", "<zyphra_tool_call>" + xml + "</zyphra_tool_call>"},
      {"KimiK2",
       "<|tool_call_begin|>functions.{{ f.name }}:{{ loop.index0 }}<|tool_call_argument_begin|>" + json +
           "<|tool_call_end|>",
       "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"},
      {"Mistral", "[TOOL_CALLS]{{ f.name }}[ARGS]" + json},
      {"MistralWithIds", "[TOOL_CALLS]{{ f.name }}[CALL_ID]a1b2c3d4{{ loop.index0 }}[ARGS]" + json},
      {"MistralList",
       "{\"name\": \"{{ f.name }}\", \"arguments\": " + json +
           ", \"id\": \"a1b2c3d4e\"}{{ '' if loop.last else ', ' }}",
       "[TOOL_CALLS][", "]"},
      {"Gemma4", "<|tool_call>call:{{ f.name }}{{ bare(f.arguments) }}<tool_call|>", bare},
      {"Llama3", "{\"name\": \"{{ f.name }}\", \"parameters\": " + json + "}"},
  };
}

constexpr const char* kPlainTemplate =
    "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}<|im_end|>{% endfor %}<|im_start|>assistant ";

inline Result<ChatRequest> prepare(const std::string& source, const Conversation& conversation,
                                   Bytes most_prompt_bytes = KiB(256)) {
  TRY_ASSIGN(const ChatTemplate chat_template, ChatTemplate::parse(source, {}));
  return prepare_chat(byte_tokenizer(), chat_template, conversation, most_prompt_bytes, true);
}

inline ChatRequest prepared(const std::string& source, const Conversation& conversation) {
  Result<ChatRequest> chat = prepare(source, conversation);
  if (!chat.ok()) throw std::runtime_error(chat.error().message);
  return *std::move(chat);
}

inline Conversation with_tools() {
  return {.messages = {{Role::kUser, "Go."}},
          .tools = {{"find", "Finds an agent.", R"({"type": "object", "required": ["code"], "properties": {
                        "code": {"type": "string"}, "rank": {"type": "integer", "minimum": 1},
                        "mode": {"enum": ["fast", "12", null]}, "note": {"type": ["string", "null"]},
                        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 2}}})"},
                    {"find_all", "Finds them all.", ""}}};
}

struct Parsed {
  std::string reasoning;
  std::string answer;
  std::vector<std::pair<std::string, Json>> calls;
  std::string cut_call;  // its name and arguments
  bool allowed = true;   // by the grammar
  bool may_end = true;
};

// A tag that is no part of the reply's structure can only be spelled out.
inline std::vector<Token> spell_out_other_tags(const Request& request, const std::vector<Token>& tokens) {
  if (!request.grammar) return tokens;
  std::vector<Token> result;
  for (const Token token : tokens) {
    if (token != kEndOfTurn && request.grammar->structure.text(token, byte_tokenizer().piece(token)).empty()) {
      for (const char byte : byte_tokenizer().spelling(token)) result.push_back(static_cast<uint8_t>(byte));
    } else {
      result.push_back(token);
    }
  }
  return result;
}

// Checks the order of the events on the way.
inline Parsed parse_reply(ChatRequest& chat, const std::vector<Token>& tokens) {
  using Kind = ReplyEvent::Kind;
  Parsed parsed;
  const auto matcher = chat.request.grammar ? std::make_unique<Matcher>(*chat.request.grammar) : nullptr;
  std::vector<ReplyEvent> events;
  for (const Token token : spell_out_other_tags(chat.request, tokens)) {
    if (matcher && !matcher->allows(token)) return {.allowed = false, .may_end = false};
    if (matcher) matcher->advance(token);
    std::ranges::move(chat.parser.add({token, byte_tokenizer().piece(token)}), std::back_inserter(events));
  }
  parsed.may_end = !matcher || matcher->allows(kEndOfTurn);
  std::ranges::move(chat.parser.finish(), std::back_inserter(events));
  std::optional<std::pair<std::string, std::string>> open;
  for (const auto& [kind, text] : events) {
    EXPECT_EQ(open.has_value(), kind == Kind::kArguments || kind == Kind::kCallEnd);
    EXPECT_EQ(text.empty(), kind == Kind::kCallEnd);
    EXPECT_NO_THROW(static_cast<void>(Json(text).dump())) << "not UTF-8";
    if (kind == Kind::kReasoning) parsed.reasoning += text;
    if (kind == Kind::kAnswer) parsed.answer += text;
    if (kind == Kind::kCallStart) open = {text, ""};
    if (kind == Kind::kArguments && open) open->second += text;
    if (kind != Kind::kCallEnd || !open) continue;
    parsed.calls.emplace_back(open->first, Json::parse(open->second, nullptr, false));
    EXPECT_TRUE(parsed.calls.back().second.is_object()) << open->second;
    open.reset();
  }
  if (open) {
    parsed.cut_call = open->first + open->second;
    EXPECT_TRUE(open->second.starts_with('{') && !Json::accept(open->second)) << open->second;
  }
  EXPECT_EQ(parsed.calls.size(), chat.parser.calls());
  return parsed;
}

// An assistant's turn as the template itself writes it.
inline std::string written_turn(const std::string& source, const std::string& reasoning,
                                const std::vector<ToolCall>& calls) {
  const std::string text =
      spelled(prepared(source, {.messages = {{Role::kAssistant, "", reasoning, calls}}}).request.prompt);
  const size_t start = text.find(' ') + 1;
  return text.substr(start, text.rfind("<|im_end|>") - start);
}

inline Parsed reply(const std::string& source, const Conversation& conversation, std::string_view text) {
  ChatRequest chat = prepared(source, conversation);
  return parse_reply(chat, tokens_of(text));
}

}  // namespace plimsoll

#include "text/chat/reply_grammar.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/errors.h"
#include "text/chat/channels.h"
#include "text/chat/json_text.h"
#include "text/grammar/schema_compiler.h"

namespace plimsoll {
namespace {

using Parameter = SchemaCompiler::Parameter;

// What is kept for the answer's schema, and for the name of each tool, when tools' schemas fill the grammar.
constexpr size_t kMostStatesForTools = 48'000;
constexpr size_t kMapEntryBytes = 160;

bool is_name(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_name_byte); }

class ReplyGrammar {
 public:
  ReplyGrammar(const Conversation& conversation, const CallSyntax& syntax, ReplyForm& form)
      : conversation_(conversation), syntax_(syntax), form_(form), json_(builder_) {}

  Result<Grammar> build() && {
    TRY_ASSIGN(const StateId calls, this->calls());
    const ToolChoice choice = conversation_.tool_choice;
    const bool must_call = choice == ToolChoice::kRequired || choice == ToolChoice::kNamed;
    const bool is_free = !must_call && !conversation_.response_schema;
    TRY_ASSIGN(const StateId json, must_call || is_free ? kDeadState : json_answer(*conversation_.response_schema));
    const StateId start = form_.in_channels ? in_channels(calls, json, is_free) : in_tags(calls, json, is_free);
    if (builder_.full()) return bad_usage("the tools and the schema need more than 65,535 states; send fewer");
    return std::move(builder_).finish(start);
  }

 private:
  StateId in_channels(StateId calls, StateId json, bool is_free) {
    const StateId answer = is_free ? builder_.until(kEndOfMessage, kDeadState, kEndState) : builder_.gap(json);
    if (form_.answer_is_open) return answer;
    return channel_reply(builder_, {calls, answer, form_.reasoning != Reasoning::kNone, is_free});
  }

  StateId in_tags(StateId calls, StateId json, bool is_free) {
    if (is_free) return after_reasoning(free_answer(calls), kEndState);
    const StateId opened = builder_.either(builder_.literal(syntax_.open, calls), other_opening(calls));
    return after_reasoning(builder_.gap(builder_.either(opened, json)), kDeadState);
  }

  StateId after_reasoning(StateId answer, StateId early_end) {
    if (form_.reasoning == Reasoning::kNone) return answer;
    const StateId reasoning = builder_.until(kCloseReasoning, answer, early_end);
    if (form_.reasoning == Reasoning::kOpen) return reasoning;
    const StateId opening = builder_.literal(kOpenReasoning, reasoning);
    if (early_end != kEndState) return builder_.either(builder_.gap(opening), answer);
    // The parser takes this opening for reasoning, so the grammar must not take it for free text as well.
    for (const char& space : kWhiteSpace) answer = builder_.unless({&space, 1}, answer);
    return any_space(builder_.either(opening, builder_.unless(kOpenReasoning, answer)));
  }

  StateId any_space(StateId next) {
    const StateId loop = builder_.placeholder();
    return builder_.define(loop, builder_.either(builder_.any_of(byte_set(kWhiteSpace), loop), next));
  }

  StateId other_opening(StateId calls) {
    return syntax_.other_open.empty() ? kDeadState : builder_.literal(syntax_.other_open, calls);
  }

  StateId free_answer(StateId calls) {
    if (!syntax_.opens_only_first) return builder_.until(syntax_.open, calls, kEndState);
    const StateId text = builder_.placeholder();
    builder_.define(text, builder_.either(builder_.range(0, 255, text), kEndState));
    // Both openings start with a brace.
    const StateId after_brace = builder_.one_of(
        {{std::string(syntax_.open.substr(1)), calls}, {std::string(syntax_.other_open.substr(1)), calls}},
        ~std::bitset<256>(), text);
    const StateId plain = builder_.any_of(~(byte_set(kWhiteSpace) | byte_set("{")), text);
    return any_space(builder_.either(builder_.literal("{", after_brace), builder_.either(plain, kEndState)));
  }

  Result<StateId> json_answer(std::string_view schema_text) {
    TRY_ASSIGN(const Json schema, parse_json_text(schema_text, "the response's schema"));
    SchemaCompiler compiler(json_, schema, SchemaCompiler::Use::kAnswer);
    const StateId rule = compiler.rule(kAnyType);
    TRY(compiler.status());
    if (rule == kDeadState) return bad_usage("no value fits the response's schema; loosen it");
    return builder_.call(rule, builder_.gap(kEndState));
  }

  StateId pattern(std::string_view text, StateId next) {
    for (size_t tilde = text.rfind('~'); tilde != std::string_view::npos; tilde = text.rfind('~')) {
      next = builder_.gap(builder_.literal(text.substr(tilde + 1), next));
      text = text.substr(0, tilde);
    }
    return builder_.literal(text, next);
  }

  // What follows the opening.
  Result<StateId> calls() {
    if (form_.calls == nullptr) return kDeadState;
    const StateId call = builder_.placeholder();
    const StateId again =
        conversation_.parallel_calls && !form_.in_channels ? pattern(syntax_.again, call) : kDeadState;
    const StateId end = pattern(syntax_.close, builder_.gap(kEndState));
    const StateId tail = pattern(syntax_.tail, builder_.either(again, end));
    const StateId after_name =
        form_.in_channels ? channel_after_name(builder_) : pattern(syntax_.after_name, kReturnState);
    const StateId any_arguments = arguments(Json::object(), "");
    std::vector<GrammarBuilder::Word> names;
    for (const Tool& tool : conversation_.tools) {
      if (conversation_.tool_choice == ToolChoice::kNamed && tool.name != conversation_.named_tool) continue;
      TRY_ASSIGN(const Json schema, parse_json_text(tool.parameters.empty() ? R"({"properties":{}})" : tool.parameters,
                                                    "the schema of the tool " + tool.name));
      const StateId own = arguments(schema, tool.name);
      if (own == kDeadState && syntax_.tagged()) note_types(tool.name, "", kAnyType);
      names.push_back(
          {tool.name, builder_.call(after_name, builder_.call(own == kDeadState ? any_arguments : own, tail))});
    }
    if (type_bytes_ > kMostParameterTypeBytes) return bad_usage("the tools have too many parameters; send fewer");
    return builder_.define(call, pattern(syntax_.head, builder_.one_of(std::move(names))));
  }

  // A rule, or else kDeadState and no trace, if the schema is past a limit or fits no object.
  StateId arguments(const Json& schema, const std::string& tool) {
    const size_t states_before = builder_.size();
    if (states_before >= kMostStatesForTools) return kDeadState;
    SchemaCompiler compiler(json_, schema, SchemaCompiler::Use::kArguments);
    const std::vector<Parameter> parameters = syntax_.tagged() ? compiler.parameters() : std::vector<Parameter>();
    const StateId rule = syntax_.tagged() ? tagged_arguments(parameters) : compiler.rule(kObjectType);
    if (rule == kDeadState || !compiler.status().ok() || builder_.size() > kMostStatesForTools) {
      builder_.shrink(states_before);
      return kDeadState;
    }
    for (const Parameter& parameter : parameters) note_types(tool, parameter.name.value_or(""), parameter.types);
    return rule;
  }

  void note_types(const std::string& tool, const std::string& name, JsonTypes types) {
    if (types == kStringType || (type_bytes_ += kMapEntryBytes + tool.size() + name.size()) > kMostParameterTypeBytes) {
      return;
    }
    form_.parameter_types[{tool, name}] = types;
  }

  StateId tagged_arguments(const std::vector<Parameter>& parameters) {
    GrammarBuilder::Members members{.any_order = true};
    for (const Parameter& parameter : parameters) {
      if (parameter.name && !is_name(*parameter.name)) continue;
      const StateId value = tagged_value(parameter);
      if (parameter.name) {
        const StateId rule = builder_.call(key_open_, builder_.literal(*parameter.name, value));
        members.listed.push_back({rule, parameter.required});
      } else {
        members.other = builder_.call(key_open_, any_key(value));
      }
    }
    return builder_.members(members, kReturnState);
  }

  StateId any_key(StateId next) {
    std::bitset<256> bytes;
    for (size_t byte = 0; byte < 127; ++byte) bytes[byte] = is_name_byte(static_cast<char>(byte));
    const StateId more = builder_.placeholder();
    const StateId key = builder_.any_of(bytes, more);
    builder_.define(more, builder_.either(key, next));
    return key;
  }

  // What follows the key.
  StateId tagged_value(const Parameter& parameter) {
    std::vector<GrammarBuilder::Word> strings;
    for (const std::string& text : parameter.strings) {
      if (text.find(syntax_.value_close) == std::string::npos) strings.push_back({text, value_close_});
    }
    const StateId string = parameter.any_string ? any_string_ : builder_.one_of(std::move(strings));
    const StateId other = builder_.call(parameter.other_than_string, value_close_);
    return builder_.either(builder_.call(string_key_close_, string), builder_.call(key_close_, other));
  }

  StateId padded(std::string_view part) { return pattern(part, builder_.literal(syntax_.padding, kReturnState)); }

  const Conversation& conversation_;
  const CallSyntax& syntax_;
  ReplyForm& form_;
  GrammarBuilder builder_;
  JsonRules json_;
  size_t type_bytes_ = 0;
  // The parts of a tagged syntax, which all parameters share.
  StateId key_open_ = pattern(syntax_.key_open, kReturnState);
  StateId key_close_ = padded(syntax_.key_close);
  StateId string_key_close_ = syntax_.string_key_close.empty() ? key_close_ : padded(syntax_.string_key_close);
  StateId value_close_ = builder_.literal(syntax_.padding, builder_.literal(syntax_.value_close, kReturnState));
  StateId any_string_ = syntax_.tagged() ? builder_.until(syntax_.value_close, kReturnState) : kDeadState;
};

}  // namespace

Result<Grammar> make_reply_grammar(const Conversation& conversation, const CallSyntax& syntax, ReplyForm& form) {
  return ReplyGrammar(conversation, syntax, form).build();
}

}  // namespace plimsoll

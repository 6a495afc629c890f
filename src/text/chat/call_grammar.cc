#include "text/chat/call_grammar.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/errors.h"
#include "base/mended_json.h"
#include "text/chat/channels.h"
#include "text/chat/json_text.h"
#include "text/chat/text_rules.h"
#include "text/grammar/schema_compiler.h"

namespace plimsoll {
namespace {

using Parameter = SchemaCompiler::Parameter;

constexpr std::string_view kNoParameters = R"({"properties":{},"additionalProperties":false})";

class CallGrammar {
 public:
  CallGrammar(const JsonRules& json, const Conversation& conversation, ReplyForm& form)
      : json_(json), builder_(json.builder), conversation_(conversation), syntax_(*form.calls), form_(form) {}

  Result<CallStates> build() {
    const StateId head = builder_.placeholder();
    const bool is_harmony = form_.channels != nullptr && form_.channels->is_harmony;
    const StateId again = conversation_.parallel_calls && !is_harmony ? pattern(syntax_.again, head) : kDeadState;
    const StateId end = pattern(syntax_.close, builder_.gap(kEndState));
    const StateId tail = pattern(syntax_.tail, builder_.either(again, end));
    const StateId after_name = is_harmony ? harmony_after_name(builder_) : pattern(syntax_.after_name, kReturnState);
    std::vector<GrammarBuilder::Word> names;
    size_t tool_bytes = 0;
    for (const Tool& tool : conversation_.tools) {
      if (!may_call(conversation_, tool)) continue;
      if (syntax_.notation == Notation::kBareKeys && tool.name.find('{') != std::string::npos) {
        return bad_usage("this model's format cannot spell a tool's name that holds a brace; rename {}", tool.name);
      }
      if (form_.channels != nullptr && is_reserved_name(*form_.channels, tool.name)) {
        return bad_usage("this model's format keeps the name {} for itself; rename that tool", tool.name);
      }
      TRY_ASSIGN(const StateId rule, arguments(tool));
      StateId rest = builder_.call(rule, tail);
      if (!syntax_.after_name_again.empty())
        rest = builder_.literal(tool.name, pattern(syntax_.after_name_again, rest));
      names.push_back({tool.name, builder_.call(after_name, rest)});
      tool_bytes += form_.tools.back().heap_bytes();
      if (tool_bytes > kMostCallableToolBytes) return bad_usage("the tools have too many parameters; send fewer");
    }
    form_.tools.shrink_to_fit();
    const StateId name = builder_.one_of(std::move(names));
    return CallStates{builder_.define(head, pattern(syntax_.head, name)), name};
  }

 private:
  StateId pattern(std::string_view text, StateId next) { return syntax_pattern(builder_, text, next); }

  // A tool takes any object only if its own schema is past a limit or fits no object, never for the others' sake.
  Result<StateId> arguments(const Tool& tool) {
    TRY_ASSIGN(const Json schema,
               parse_json_text(tool.parameters.empty() ? std::string(kNoParameters) : mended_json(tool.parameters),
                               "the schema of the tool " + tool.name));
    const size_t states_before = builder_.size();
    Result<StateId> own = compile(schema, tool);
    if (builder_.full() && states_before > kMostStates / 4) return too_many_states();
    if (own.ok()) return own;
    if (tool.strict) {
      return bad_usage("the tool {} is strict, but its schema cannot be enforced, so change it or leave out strict: {}",
                       tool.name, own.error().message);
    }
    builder_.shrink(states_before);
    return compile(Json::object(), tool);
  }

  Result<StateId> compile(const Json& schema, const Tool& tool) {
    SchemaCompiler compiler(json_, schema, SchemaCompiler::Use::kArguments, syntax_.notation);
    CallableTool callable(tool.name);
    GrammarBuilder::Members members{.any_order = true};
    for (const Parameter& parameter :
         syntax_.tagged() ? compiler.parameters(syntax_.value_close) : std::vector<Parameter>()) {
      if (!parameter.name || can_write(*parameter.name)) {
        add_parameter(parameter, members);
        callable.add_parameter(parameter.name.value_or(""), parameter.types);
      } else if (parameter.required && tool.strict) {
        return bad_usage("the model's format cannot spell the parameter {:?}", parameter.name->substr(0, 60));
      }
    }
    const StateId rule = syntax_.tagged() ? builder_.members(members, kReturnState) : compiler.rule(kObjectType);
    TRY(tool.strict ? compiler.enforced() : compiler.status());
    if (rule == kDeadState) return bad_usage("no object fits the schema");
    form_.tools.push_back(callable);  // a copy has no spare capacity
    return rule;
  }

  bool can_write(std::string_view key) const {
    return !key.empty() && key.find_first_of(std::string{'\n', syntax_.key_close[0]}) == std::string_view::npos;
  }

  void add_parameter(const Parameter& parameter, GrammarBuilder::Members& members) {
    const StateId value = tagged_value(parameter);
    if (parameter.name) {
      members.listed.push_back(
          {builder_.call(key_open_, builder_.literal(*parameter.name, value)), parameter.required});
    } else {
      members.other = builder_.either(builder_.call(key_open_, builder_.call(parameter.key, value)), members.other);
    }
  }

  // What follows the key.
  StateId tagged_value(const Parameter& parameter) {
    std::vector<GrammarBuilder::Word> strings;
    for (const std::string& text : parameter.strings) {
      if (text.find(syntax_.value_close) == std::string::npos) strings.push_back({text, value_close_});
    }
    const StateId string = parameter.any_string ? any_string_
                                                : builder_.either(builder_.call(parameter.text, value_close_),
                                                                  builder_.one_of(std::move(strings)));
    const StateId other = builder_.call(parameter.other_than_string, value_close_);
    return builder_.either(builder_.call(string_key_close_, string), builder_.call(key_close_, other));
  }

  StateId padded(std::string_view part) { return pattern(part, builder_.literal(syntax_.padding, kReturnState)); }

  const JsonRules& json_;
  GrammarBuilder& builder_;
  const Conversation& conversation_;
  const CallSyntax& syntax_;
  ReplyForm& form_;
  // The parts of a tagged syntax, which all parameters share.
  StateId key_open_ = pattern(syntax_.key_open, kReturnState);
  StateId key_close_ = padded(syntax_.key_close);
  StateId string_key_close_ = syntax_.string_key_close.empty() ? key_close_ : padded(syntax_.string_key_close);
  StateId value_close_ = builder_.literal(syntax_.padding, builder_.literal(syntax_.value_close, kReturnState));
  StateId any_string_ = syntax_.tagged() ? builder_.until(syntax_.value_close, kReturnState) : kDeadState;
};

}  // namespace

bool may_call(const Conversation& conversation, const Tool& tool) {
  const ToolChoice choice = conversation.tool_choice;
  return tool.callable && choice != ToolChoice::kNone &&
         (choice != ToolChoice::kNamed || tool.name == conversation.named_tool);
}

Result<CallStates> add_calls(const JsonRules& json, const Conversation& conversation, ReplyForm& form) {
  return CallGrammar(json, conversation, form).build();
}

Error too_many_states() {
  return bad_usage(
      "the schemas of the tools and the response are too large to be enforced together; send fewer tools, or simpler "
      "schemas");
}

}  // namespace plimsoll

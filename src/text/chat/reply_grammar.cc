#include "text/chat/reply_grammar.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "text/chat/call_grammar.h"
#include "text/chat/channels.h"
#include "text/chat/json_text.h"
#include "text/chat/text_rules.h"
#include "text/grammar/regex_rule.h"
#include "text/grammar/schema_compiler.h"

namespace plimsoll {
namespace {

using Word = GrammarBuilder::Word;

Result<StateId> constrained_answer(const JsonRules& json, const Conversation& conversation, StateId end) {
  GrammarBuilder& builder = json.builder;
  if (conversation.response_pattern) {
    TRY_ASSIGN(const StateId rule, regex_rule(builder, *conversation.response_pattern));
    if (rule == kDeadState && !builder.full()) return bad_usage("no text fits the response's pattern; loosen it");
    return builder.call(rule, end);
  }
  if (!conversation.response_schema) {
    std::vector<Word> choices;
    choices.reserve(conversation.response_choices.size());
    for (const std::string& choice : conversation.response_choices) choices.push_back({choice, end});
    return builder.one_of(std::move(choices));
  }
  TRY_ASSIGN(const Json schema, parse_json_text(*conversation.response_schema, "the response's schema"));
  SchemaCompiler compiler(json, schema, SchemaCompiler::Use::kAnswer);
  const StateId rule = compiler.rule(kAnyType);
  TRY(compiler.status());
  if (rule == kDeadState) return bad_usage("no value fits the response's schema; loosen it");
  return builder.gap(builder.call(rule, builder.gap(end)));
}

// A constrained answer could begin as a bare call does, and a begun one has no start.
std::vector<CallOpening> openings_of(const CallSyntax& syntax, const ReplyForm& form) {
  std::vector<CallOpening> openings = {{syntax.open, false, syntax.opens_only_first},
                                       {syntax.other_open, false, syntax.opens_only_first}};
  if (form.calls != nullptr && form.answer == Answer::kFree) {
    for (const std::string_view head : syntax.bare_heads) openings.push_back({head, true, syntax.bare_only_first});
  }
  std::erase_if(openings,
                [&](const CallOpening& it) { return it.text.empty() || (it.only_first && form.answer_is_open); });
  return openings;
}

class ReplyGrammar {
 public:
  ReplyGrammar(const Conversation& conversation, const CallSyntax& syntax, ReplyForm& form)
      : conversation_(conversation), form_(form), openings_(openings_of(syntax, form)), json_(builder_) {}

  Result<Grammar> build() && {
    const bool has_answer = form_.answer != Answer::kFree;
    TRY_ASSIGN(const StateId answer,
               has_answer ? constrained_answer(json_, conversation_, end_of_answer()) : kDeadState);
    if (form_.calls != nullptr) {
      TRY_ASSIGN(calls_, add_calls(json_, conversation_, form_));
      form_.openings = openings_;
    }
    is_free_ = !has_answer && !must_call(conversation_);
    const StateId start = form_.channels != nullptr ? in_channels(*form_.channels, answer) : in_tags(answer);
    if (builder_.full()) return too_many_states();
    return std::move(builder_).finish(start);
  }

 private:
  StateId end_of_answer() {
    if (form_.channels == nullptr || !form_.channels->closes_answer) return kEndState;
    return builder_.either(builder_.literal(form_.channels->end_of_message, kEndState), kEndState);
  }

  StateId in_channels(const ChannelFormat& format, StateId answer) {
    if (is_free_)
      answer = builder_.until(format.end_of_message, format.closes_answer ? kEndState : kDeadState, kEndState);
    if (form_.answer_is_open) return answer;
    return channel_reply(builder_, format, {calls_.name, answer, form_.reasoning != Reasoning::kNone, is_free_});
  }

  StateId in_tags(StateId answer) {
    answer = is_free_ ? free_answer() : calls_or(answer);
    if (form_.reasoning == Reasoning::kNone) return answer;
    const StateId reasoning = reasoning_before(answer);
    if (form_.reasoning == Reasoning::kOpen) return reasoning;
    const std::string open(form_.reasoning_syntax->open);
    // The parser takes this opening for reasoning, so the grammar must not take it for free text as well.
    if (is_free_) return first_in_text(builder_, std::array{Word{open, reasoning}}, answer);
    const StateId opened = builder_.literal(open, reasoning);
    return builder_.either(is_text() ? opened : builder_.gap(opened), answer);
  }

  bool is_text() const { return form_.answer == Answer::kText || form_.answer == Answer::kTextWithLines; }
  StateId after(const CallOpening& opening) const { return opening.is_bare ? calls_.name : calls_.head; }

  StateId opened_calls() {
    StateId all = kDeadState;
    for (const CallOpening& opening : openings_)
      all = builder_.either(builder_.literal(opening.text, after(opening)), all);
    return all;
  }

  StateId calls_or(StateId answer) {
    if (!is_text()) return builder_.either(builder_.gap(opened_calls()), answer);
    const StateId start = builder_.either(opened_calls(), answer);
    if (form_.answer == Answer::kTextWithLines) return start;
    return builder_.either(start, builder_.literal("\n", builder_.either(start, builder_.literal("\n", start))));
  }

  // Once reasoning has opened a call, the reply ends there only if that is whole and valid. Else the model has to close
  // its reasoning, and can call again. See CallWatcher.
  StateId reasoning_before(StateId answer) {
    std::vector<Word> markers = {{std::string(form_.reasoning_syntax->close), answer}};
    const StateId start = builder_.placeholder();
    const auto counts_anywhere = [](const CallOpening& opening) { return !opening.only_first; };
    if (form_.answer == Answer::kFree && std::ranges::any_of(form_.openings, counts_anywhere)) {
      const StateId opened = is_free_ ? builder_.placeholder() : start;
      for (const CallOpening& opening : openings_) {
        if (!opening.only_first)
          markers.push_back({std::string(opening.text), builder_.either(after(opening), opened)});
      }
      if (is_free_) text_until(builder_, opened, markers, kDeadState);
      form_.calls_start = opened_calls();
    }
    return text_until(builder_, start, markers, is_free_ ? kEndState : kDeadState);
  }

  StateId free_answer() {
    const StateId text = builder_.placeholder();
    const bool has_bare = std::ranges::any_of(openings_, &CallOpening::is_bare);
    const StateId after_bare = has_bare ? builder_.either(calls_.name, no_name(text)) : kDeadState;
    std::vector<Word> first;
    std::vector<Word> anywhere;
    for (const CallOpening& opening : openings_) {
      (opening.only_first ? first : anywhere)
          .push_back({std::string(opening.text), opening.is_bare ? after_bare : calls_.head});
    }
    return first_in_text(builder_, first, text_until(builder_, text, anywhere, kEndState));
  }

  // What a bare head is followed by where it is only text.
  StateId no_name(StateId text) {
    std::vector<std::string> names;
    names.reserve(form_.tools.size());
    for (const CallableTool& tool : form_.tools) names.push_back(tool.name() + form_.calls->after_name[0]);
    // A name may hold that byte, and the parser takes the first word that it sees.
    std::ranges::sort(names);
    std::vector<std::string_view> words;
    for (const std::string& name : names) {
      if (words.empty() || !name.starts_with(words.back())) words.push_back(name);
    }
    // The builder drops all that leads to kDeadState itself, and here the starts of the words have to stay.
    const StateId nowhere = builder_.placeholder();
    builder_.define(nowhere, kDeadState);
    return builder_.none_of(std::move(words), text, nowhere);
  }

  const Conversation& conversation_;
  ReplyForm& form_;
  std::vector<CallOpening> openings_;
  GrammarBuilder builder_;
  JsonRules json_;
  CallStates calls_;
  bool is_free_ = false;  // neither a call nor a form of answer is demanded
};

}  // namespace

Result<Grammar> make_reply_grammar(const Conversation& conversation, const CallSyntax& syntax, ReplyForm& form) {
  return ReplyGrammar(conversation, syntax, form).build();
}

Result<Grammar> make_answer_grammar(const Conversation& conversation) {
  GrammarBuilder builder;
  TRY_ASSIGN(const StateId start, constrained_answer(JsonRules(builder), conversation, kEndState));
  if (builder.full()) return bad_usage("the response's pattern or choices are too large to be enforced; shorten them");
  return std::move(builder).finish(start);
}

bool has_constraint(const Conversation& conversation) {
  return conversation.response_schema || conversation.response_pattern || !conversation.response_choices.empty();
}

bool must_call(const Conversation& conversation) {
  return conversation.tool_choice == ToolChoice::kRequired || conversation.tool_choice == ToolChoice::kNamed;
}

}  // namespace plimsoll

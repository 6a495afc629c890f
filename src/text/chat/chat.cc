#include "text/chat/chat.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/errors.h"
#include "base/utf8.h"
#include "text/chat/boundaries.h"
#include "text/chat/call_grammar.h"
#include "text/chat/channels.h"
#include "text/chat/json_text.h"
#include "text/chat/reasoning_start.h"
#include "text/chat/reply_grammar.h"
#include "text/chat/template_input.h"
#include "text/grammar/matcher.h"
#include "text/grammar/schema_compiler.h"

namespace plimsoll {
namespace {

constexpr size_t kMostTools = 512;
constexpr size_t kMostToolNameBytes = 128;
constexpr size_t kMostCallsInMessage = 1024;
constexpr size_t kMostStopStrings = 256;
constexpr size_t kMostStopBytes = 256;
constexpr size_t kMostChoices = 4096;
constexpr Bytes kMostResponseSchema = KiB(256);

// A message, a call or a tool is about this many JSON values, and each value takes up to this much heap.
constexpr size_t kValuesForEntry = 6;
constexpr size_t kHeapForValue = 256;
constexpr size_t kEncodingHeapForByte = 48;

uint64_t most_values(Bytes most_prompt_bytes) { return 4096 + most_prompt_bytes.count() / 16; }

bool may_call_any(const Conversation& conversation) {
  return std::ranges::any_of(conversation.tools, [&](const Tool& tool) { return may_call(conversation, tool); });
}

Status check_tools(const Conversation& conversation) {
  if (conversation.tools.size() > kMostTools) return bad_usage("there are more than {} tools; send fewer", kMostTools);
  std::set<std::string_view> names;
  for (const Tool& tool : conversation.tools) {
    if (tool.name.empty() || tool.name.size() > kMostToolNameBytes || !std::ranges::all_of(tool.name, is_name_byte) ||
        !is_utf8(tool.name)) {
      return bad_usage("a tool's name must be 1 to {} bytes of text, without white space or any of \" < > \\",
                       kMostToolNameBytes);
    }
    if (!names.insert(tool.name).second) return bad_usage("two tools are named {}; rename one", tool.name);
  }
  if (!must_call(conversation) || may_call_any(conversation)) return {};
  if (conversation.tool_choice == ToolChoice::kRequired) {
    return bad_usage("a tool call is required, but there are no tools that may be called");
  }
  return bad_usage("the chosen tool {:.128} is not among the tools that may be called", conversation.named_tool);
}

Status check_constraint(const Conversation& conversation) {
  const std::vector<std::string>& choices = conversation.response_choices;
  if (std::ranges::count(std::array{conversation.response_schema.has_value(), conversation.response_pattern.has_value(),
                                    !choices.empty()},
                         true) > 1) {
    return bad_usage("the response may have a schema, a pattern or choices, but only one of them");
  }
  if (conversation.response_schema && Bytes(conversation.response_schema->size()) > kMostResponseSchema) {
    return bad_usage("the response's schema is larger than {}; shorten it", kMostResponseSchema);
  }
  Bytes choice_bytes;
  for (const std::string& choice : choices) choice_bytes += Bytes(choice.size());
  if (choices.size() > kMostChoices || choice_bytes > kMostResponseSchema || !std::ranges::all_of(choices, is_utf8)) {
    return bad_usage("there may be up to {} choices, with {} of UTF-8 text in all", kMostChoices, kMostResponseSchema);
  }
  return {};
}

Status check_size(const Conversation& conversation, Bytes most_prompt_bytes) {
  Bytes text(conversation.answer_start.size() + conversation.answer_reasoning.size());
  uint64_t values = kValuesForEntry * (conversation.messages.size() + conversation.tools.size());
  for (const Tool& tool : conversation.tools) {
    text += Bytes(tool.name.size() + tool.description.size() + tool.parameters.size());
    values += count_json_values(tool.parameters);
  }
  for (const ChatMessage& message : conversation.messages) {
    if (message.calls.size() > kMostCallsInMessage) {
      return bad_usage("a message has more than {} tool calls", kMostCallsInMessage);
    }
    text += Bytes(message.content.size() + message.reasoning.size() + message.call_id.size());
    for (const ToolCall& call : message.calls) {
      text += Bytes(call.id.size() + call.name.size() + call.arguments.size());
      values += kValuesForEntry + count_json_values(call.arguments);
    }
  }
  // Templates leave out ids and old reasoning, so a conversation may be larger than its prompt.
  if (text <= most_prompt_bytes * 4 && values <= most_values(most_prompt_bytes)) return {};
  return does_not_fit(
      "the conversation, with {} of text and {} JSON values, is too long for a prompt of {}; shorten it", text, values,
      most_prompt_bytes);
}

Status check(const Conversation& conversation, Bytes most_prompt_bytes) {
  if (conversation.messages.empty()) return bad_usage("there are no messages");
  const auto is_bad_stop = [](const std::string& stop) { return stop.empty() || stop.size() > kMostStopBytes; };
  if (conversation.stop.size() > kMostStopStrings || std::ranges::any_of(conversation.stop, is_bad_stop)) {
    return bad_usage("there may be up to {} stop strings, of 1 to {} bytes each", kMostStopStrings, kMostStopBytes);
  }
  if (!conversation.answer_start.empty() && (has_constraint(conversation) || must_call(conversation))) {
    return bad_usage(
        "an answer that is already begun cannot be held to a schema, a pattern, choices or a tool; leave out one of "
        "them");
  }
  TRY(check_constraint(conversation));
  TRY(check_tools(conversation));
  return check_size(conversation, most_prompt_bytes);
}

// A template's own syntax is given up where it could not be described, or not be told from a JSON answer.
void choose_syntax(const Conversation& conversation, TemplateHabits& habits) {
  if (habits.calls == nullptr || habits.channels != nullptr || conversation.tools.empty()) return;
  const bool is_ambiguous = habits.calls->opens_only_first && conversation.response_schema;
  if (!is_ambiguous && (habits.lists_tools || !habits.calls->tagged())) return;
  habits.calls = nullptr;
  habits.lists_tools = false;
  habits.takes_several_calls = true;
}

// Templates that rewrite schemas fail on some, and the tools are then described without their help.
Result<MarkedText> render(const ChatTemplate& chat_template, const Conversation& conversation, Bytes most_output,
                          TemplateHabits& habits) {
  const Messages messages{conversation.messages};
  choose_syntax(conversation, habits);
  Result<MarkedText> prompt = render_conversation(chat_template, habits, conversation, most_output, messages);
  if (prompt.ok() || prompt.error().kind == ErrorKind::kDoesNotFit) return prompt;
  if (conversation.tools.empty() || !habits.lists_tools) return prompt;
  habits.lists_tools = false;
  choose_syntax(conversation, habits);
  Result<MarkedText> second = render_conversation(chat_template, habits, conversation, most_output, messages);
  return second.ok() ? std::move(second) : std::move(prompt);
}

// The markers with which an answer that is held to a pattern or to choices could itself begin.
struct AnswerStarts {
  bool line_break = false;
  bool reasoning = false;
  bool call = false;
};

Result<AnswerStarts> find_answer_starts(const Conversation& conversation, const ReplyForm& form) {
  if (form.answer != Answer::kText) return AnswerStarts();
  TRY_ASSIGN(const Grammar grammar, make_answer_grammar(conversation));
  const auto matcher = std::make_unique<Matcher>(grammar);
  const auto allows = [&](std::string_view marker) { return !marker.empty() && matcher->allows(marker); };
  const bool may_open_call = form.calls != nullptr && form.channels == nullptr;
  return AnswerStarts{allows("\n"), allows(form.reasoning_syntax->open),
                      may_open_call && (allows(form.calls->open) || allows(form.calls->other_open))};
}

Answer answer_of(const Conversation& conversation) {
  if (must_call(conversation) || !has_constraint(conversation)) return Answer::kFree;
  return conversation.response_schema ? Answer::kJson : Answer::kText;
}

// Here the grammar keeps out reasoning that is not wanted, since a call needs a header of the model's own.
Reasoning settle_channels(const Conversation& conversation) {
  return conversation.thinking.value_or(true) ? Reasoning::kPossible : Reasoning::kNone;
}

// The start of a reply has to show whether it is reasoning, a call or the answer.
Status settle_start(MarkedText& prompt, const Conversation& conversation, bool can_reason, ReplyForm& form) {
  TRY_ASSIGN(const AnswerStarts starts, find_answer_starts(conversation, form));
  if (starts.call) {
    return bad_usage(
        "an answer that fits the response's pattern could begin as a tool call does; narrow the pattern, or set the "
        "tool choice to none");
  }
  if (starts.line_break) form.answer = Answer::kTextWithLines;
  if (form.channels != nullptr) {
    form.reasoning = settle_channels(conversation);
  } else if (can_reason) {
    form.reasoning = settle_reasoning(prompt, *form.reasoning_syntax, conversation, starts.reasoning);
  }
  return {};
}

const CallSyntax& syntax_of(const TemplateHabits& habits) {
  return habits.calls != nullptr ? *habits.calls : call_syntaxes()[0];
}

Result<StructureTokens> find_structure_tokens(const Tokenizer& tokenizer, const ReplyForm& form) {
  std::string markers(form.channels != nullptr ? form.channels->tags : "");
  if (form.reasoning != Reasoning::kNone && form.channels == nullptr) {
    markers.append(form.reasoning_syntax->open).append(form.reasoning_syntax->close);
  }
  const CallSyntax syntax = form.calls == nullptr ? CallSyntax() : *form.calls;
  for (const std::string_view part :
       {syntax.open, syntax.other_open, syntax.head, syntax.after_name, syntax.after_name_again, syntax.tail,
        syntax.close, syntax.key_open, syntax.key_close, syntax.value_close, syntax.silent_token}) {
    markers += part;
  }
  if (syntax.notation == Notation::kBareKeys) markers += kQuoteToken;
  TRY_ASSIGN(const std::vector<Token> tokens, tokenizer.encode(MarkedText{{markers, true}}));
  StructureTokens structure;
  for (const Token token : tokens) {
    const std::string spelling = tokenizer.spelling(token);
    if (!structure.text(token, tokenizer.piece(token)).empty() || markers.find(spelling) == std::string::npos) continue;
    structure.spellings.emplace_back(token, spelling == syntax.silent_token ? " " : spelling);
  }
  return structure;
}

}  // namespace

Result<ChatRequest> prepare_chat(const Tokenizer& tokenizer, const ChatTemplate& chat_template,
                                 const Conversation& conversation, Bytes most_prompt_bytes, bool wants_boundaries) {
  TRY(check(conversation, most_prompt_bytes));
  TemplateHabits habits = habits_for(chat_template, conversation);
  const ReasoningSyntax* reasoning = habits.reasoning;
  ReplyForm form{.answer = answer_of(conversation),
                 .channels = habits.channels,
                 .answer_is_open = !conversation.answer_start.empty(),
                 .stop = conversation.stop,
                 .ends_reply = [&tokenizer](Token token) { return tokenizer.ends_reply(token); }};
  if (reasoning != nullptr) form.reasoning_syntax = reasoning;
  Request request{.continues_text = !conversation.answer_start.empty()};
  {
    TRY_ASSIGN(MarkedText prompt, render(chat_template, conversation, most_prompt_bytes, habits));
    if (may_call_any(conversation)) form.calls = &syntax_of(habits);
    TRY(settle_start(prompt, conversation, reasoning != nullptr, form));
    TRY_ASSIGN(request.prompt, tokenizer.encode(prompt));
  }
  if (wants_boundaries) {
    request.boundaries =
        find_boundaries(tokenizer, chat_template, habits, conversation, request.prompt, most_prompt_bytes);
  }
  TRY_ASSIGN(form.structure, find_structure_tokens(tokenizer, form));
  if (!conversation.tools.empty() || has_constraint(conversation) || form.channels != nullptr) {
    TRY_ASSIGN(Grammar grammar, make_reply_grammar(conversation, syntax_of(habits), form));
    grammar.tokenizer = &tokenizer;
    grammar.structure = form.structure;
    request.grammar = std::make_shared<const Grammar>(std::move(grammar));
  }
  TRY_ASSIGN(request.reasoning_budget, make_reasoning_budget(tokenizer, conversation, form));
  ReplyParser parser = make_reply_parser(std::move(form), request.grammar);
  return ChatRequest{std::move(request), std::move(parser)};
}

Result<std::shared_ptr<const Grammar>> make_answer_grammar(const Tokenizer& tokenizer,
                                                           const Conversation& conversation) {
  TRY(check_constraint(conversation));
  TRY_ASSIGN(Grammar grammar, make_answer_grammar(conversation));
  grammar.tokenizer = &tokenizer;
  return std::make_shared<const Grammar>(std::move(grammar));
}

// The stages come one after another. Finding boundaries repeats the first two beside the prompt's tokens.
Bytes chat_preparing_heap_bytes(Bytes most_prompt_bytes) {
  const Bytes text_copies = most_prompt_bytes * 4 * 4;
  const Bytes rendering = Bytes(kHeapForValue) * most_values(most_prompt_bytes) + text_copies +
                          ChatTemplate::rendering_heap_bytes(std::max(most_prompt_bytes, KiB(32)));
  const Bytes encoding =
      ChatTemplate::rendering_heap_bytes(most_prompt_bytes) + most_prompt_bytes * kEncodingHeapForByte;
  const Bytes tokens = most_prompt_bytes * 3 * sizeof(Token);
  const Bytes compiling = tokens + Bytes(kHeapForValue) * kMostJsonValues + text_copies + kMostResponseSchema * 4 +
                          SchemaCompiler::kMostHeap + Bytes(kMostStopStrings * 2 * kMostStopBytes) +
                          chat_running_heap_bytes() * 2;
  return std::max({tokens + rendering, tokens + encoding, compiling});
}

Bytes chat_running_heap_bytes() {
  // The engine and the parser each have a matcher.
  return Bytes(kMostGrammarBytes + 2 * sizeof(Matcher) + kMostCallableToolBytes) + KiB(16);
}

}  // namespace plimsoll

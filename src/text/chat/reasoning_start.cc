#include "text/chat/reasoning_start.h"

#include <algorithm>

#include "base/errors.h"
#include "text/chat/channels.h"
#include "text/chat/reply_grammar.h"

namespace plimsoll {
namespace {

std::string closing(const ReasoningSyntax& syntax) {
  return std::string(syntax.before_close).append(syntax.close).append(syntax.after_close);
}

void append_trusted(MarkedText& text, std::string_view more) {
  if (text.empty() || !text.back().trusted) text.push_back({.trusted = true});
  text.back().text += more;
}

// A call that has begun is not interrupted. The start of its head tells it from a mention of the opening.
std::vector<std::string> ends_of_reasoning(const ReplyForm& form) {
  std::vector<std::string> ends = {std::string(form.reasoning_syntax->close)};
  if (form.calls_start == kDeadState) return ends;
  const std::string_view head = form.calls->head;
  const std::string_view head_start = head.substr(std::min(head.find_first_not_of("(~"), head.size()), 1);
  for (const CallOpening& opening : form.openings) {
    if (opening.only_first) continue;
    if (opening.is_bare) {
      ends.emplace_back(opening.text);
      continue;
    }
    for (const char* space : {"", " ", "\n"})
      ends.push_back(std::string(opening.text).append(space).append(head_start));
  }
  return ends;
}

}  // namespace

const ReasoningSyntax* find_reasoning_syntax(const ChatTemplate& chat_template) {
  const auto found =
      std::ranges::find_if(reasoning_syntaxes(), [&](const auto& it) { return chat_template.mentions(it.sign); });
  return found == reasoning_syntaxes().end() ? nullptr : &*found;
}

Reasoning settle_reasoning(MarkedText& prompt, const ReasoningSyntax& syntax, const Conversation& conversation,
                           bool must_decide) {
  if (!conversation.answer_start.empty()) return Reasoning::kNone;
  std::string_view end = !prompt.empty() && prompt.back().trusted ? prompt.back().text : std::string_view();
  const bool ends_line = end.ends_with('\n');
  end = end.substr(0, end.find_last_not_of(kWhiteSpace) + 1);
  if (end.ends_with(syntax.close)) return Reasoning::kNone;
  if (end.ends_with(syntax.open)) {
    if (conversation.thinking.value_or(true)) return Reasoning::kOpen;
    append_trusted(prompt, ends_line ? closing(syntax) : std::string(syntax.close));
    return Reasoning::kNone;
  }
  if (must_decide) {
    append_trusted(prompt, std::string(syntax.open).append(syntax.before_close));
    if (conversation.thinking == true) return Reasoning::kOpen;
    append_trusted(prompt, closing(syntax));
    return Reasoning::kNone;
  }
  // Reasoning that is not wanted is kept out by a grammar that demands something else, or by a budget of nothing.
  const bool is_kept_out = conversation.thinking == false && (must_call(conversation) || has_constraint(conversation));
  return is_kept_out ? Reasoning::kNone : Reasoning::kPossible;
}

Result<std::optional<ReasoningBudget>> make_reasoning_budget(const Tokenizer& tokenizer,
                                                             const Conversation& conversation, const ReplyForm& form) {
  const std::optional<uint32_t> tokens = conversation.thinking == false ? 0 : conversation.thinking_budget;
  if (!tokens || form.reasoning == Reasoning::kNone) return std::optional<ReasoningBudget>();
  ReasoningBudget budget{.tokens = *tokens};
  std::string close;
  if (const ChannelFormat* format = form.channels) {
    budget.open = format->reasoning.substr(format->reasoning.find_first_not_of(kWhiteSpace));
    budget.ends = {std::string(format->end_of_message)};
    close = std::string(format->end_of_message).append(format->next_message);
  } else {
    if (form.reasoning == Reasoning::kPossible) budget.open = form.reasoning_syntax->open;
    budget.ends = ends_of_reasoning(form);
    close = closing(*form.reasoning_syntax);
  }
  TRY_ASSIGN(budget.close, tokenizer.encode(MarkedText{{close, true}}));
  return std::optional(std::move(budget));
}

}  // namespace plimsoll

#include "reason/problem.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/errors.h"
#include "plimsoll/chat_request.h"
#include "reason/settings.h"

namespace plimsoll {
namespace {

constexpr const char* kAggregation = R"(Problem:
{problem}

Here {attempts} at this problem. Only the end of an attempt is shown, and it may be wrong or unfinished.

Attempt 1:
{tails}

Check this work. Keep what is sound, correct any mistakes, and carry the best line of reasoning through to a final answer, in the form that the problem asks for.)";

// Two prompts that differ only where the tails go show where that is, whatever the template and the tokenizer do.
Status cut_aggregation_prompt(Conversation conversation, std::optional<Bytes> most_prompt_bytes,
                              Problem::Parts& parts) {
  constexpr size_t kLongestPlaceholder = 2;
  const Vocabulary& vocabulary = parts.model.vocabulary();
  const uint32_t count = *parts.settings.subsample;
  const std::string problem = std::move(conversation.messages.back().content);
  const auto with_tails = [&](const char* placeholder) -> Result<std::vector<Token>> {
    conversation.messages.back().content =
        fmt::format(kAggregation, fmt::arg("problem", problem), fmt::arg("tails", placeholder),
                    fmt::arg("attempts", count == 1 ? "is an attempt" : fmt::format("are {} attempts", count)));
    TRY_ASSIGN(ChatRequest chat, prepare_chat(vocabulary, conversation, most_prompt_bytes));
    return std::move(chat.request.prompt);
  };
  TRY_ASSIGN(const std::vector<Token> one, with_tails("0"));
  TRY_ASSIGN(const std::vector<Token> other, with_tails("1"));
  const auto begin = std::ranges::mismatch(one, other).in1;
  const auto end = std::ranges::mismatch(std::views::reverse(one), std::views::reverse(other)).in1.base();
  if (begin >= end || static_cast<size_t>(end - begin) > kLongestPlaceholder) {
    return bad_model("the chat template does not show the user's message exactly once, so it cannot hold the tails");
  }
  parts.opening.assign(one.begin(), begin);
  parts.closing.assign(end, one.end());
  parts.labels.reserve(count - 1);
  for (uint32_t number = 2; number <= count; ++number) {
    TRY_ASSIGN(parts.labels.emplace_back(), vocabulary.tokenize(fmt::format("\n\nAttempt {}:\n", number)));
  }
  return {};
}

// A control token has no text. One like <think> has, but only the template may yield it, so it is spelled out.
std::vector<Token> as_plain_text(const Vocabulary& vocabulary, Token token) {
  const std::string_view piece = vocabulary.piece(token);
  if (piece.empty()) return {};
  const Result<std::vector<Token>> plain = vocabulary.tokenize(piece, Markup::kNone);
  const Result<std::vector<Token>> trusted = vocabulary.tokenize(piece, Markup::kAll);
  return plain.ok() && trusted.ok() && *plain != *trusted ? *plain : std::vector{token};
}

}  // namespace

Result<Problem> prepare_problem(const Model& model, Conversation conversation, const ReasonSettings& settings,
                                std::optional<Bytes> most_prompt_bytes) {
  TRY_ASSIGN(const ReasonSettings complete, completed(settings));
  if (conversation.messages.empty() || conversation.messages.back().role != Role::kUser) {
    return bad_usage("the last message must be the user's, and state the problem");
  }
  conversation.stop.clear();
  TRY_ASSIGN(ChatRequest bare, prepare_chat(model.vocabulary(), conversation, most_prompt_bytes));
  bare.request.prompt.shrink_to_fit();
  Problem::Parts parts{model, complete, std::move(bare.parser), std::move(bare.request.prompt)};
  TRY(cut_aggregation_prompt(std::move(conversation), most_prompt_bytes, parts));
  return Problem(std::make_shared<Problem::Parts>(std::move(parts)));
}

Result<Problem> Problem::prepare(const Model& model, std::span<const Message> messages,
                                 const ReasonSettings& settings) {
  if (const Status chat_template = model.vocabulary().check_chat_template();
      !chat_template.ok() && chat_template.error().kind == ErrorKind::kBadUsage) {
    return bad_model("the model has no chat template, which reasoning needs; use its instruction-tuned version");
  }
  TRY_ASSIGN(Conversation conversation, conversation_of(messages));
  return prepare_problem(model, std::move(conversation), settings);
}

const ReasonSettings& Problem::settings() const { return parts_->settings; }

ReasonContext Problem::context() const {
  uint64_t frame = parts_->opening.size() + parts_->closing.size();
  for (const std::vector<Token>& label : parts_->labels) frame += label.size();
  const uint64_t prompt = parts_->bare.size();
  return {.prompt = prompt,
          .tails = uint64_t{*settings().subsample} * *settings().tail_tokens,
          .chunk = settings().chunk_tokens,
          .wording = std::max(frame, prompt) - prompt};
}

std::vector<Token> tail_of(const Problem& problem, const Trace& trace) {
  const Vocabulary& vocabulary = problem.parts().model.vocabulary();
  const uint32_t most = *problem.settings().tail_tokens;
  std::vector<Token> reversed;
  for (const Token token : trace.tokens | std::views::reverse | std::views::drop(trace.finish == Finish::kEndOfTurn)) {
    const std::vector<Token> plain = as_plain_text(vocabulary, token);
    if (reversed.size() + plain.size() > most) break;
    reversed.insert(reversed.end(), plain.rbegin(), plain.rend());
  }
  return {reversed.rbegin(), reversed.rend()};
}

std::vector<Token> aggregation_prompt(const Problem& problem, std::span<const Trace> round,
                                      std::span<const uint32_t> chosen) {
  const Problem::Parts& parts = problem.parts();
  std::vector<Token> prompt = parts.opening;
  const auto append = [&](const std::vector<Token>& more) { prompt.insert(prompt.end(), more.begin(), more.end()); };
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (i > 0) append(parts.labels[i - 1]);
    append(tail_of(problem, round[chosen[i]]));
  }
  append(parts.closing);
  return prompt;
}

Bytes heap_bytes(const Problem& problem) {
  const ReasonContext context = problem.context();
  return KiB(16) + Bytes(sizeof(Token)) * 2 * (context.prompt + context.wording) +
         Bytes(128) * problem.parts().labels.size();
}

}  // namespace plimsoll

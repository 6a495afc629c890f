#include "text/tokenizer/endings.h"

#include <algorithm>
#include <array>

namespace plimsoll::tokenizing {
namespace {

// GGUF has room for few endings, and a base model's files often name only the end of the text.
constexpr auto kWellKnownEndings = std::to_array<std::string_view>(
    {// Of a text.
     "<|endoftext|>", "<|end_of_text|>", "<\uFF5Cend\u2581of\u2581sentence\uFF5C>", "<eos>", "[EOS]",
     // Of a turn or a message.
     "<|im_end|>", "<|ifm|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|EOT|>", "<EOT>", "_<EOT>", "[EOT]",
     "<|end|>", "<|return|>", "<|flush|>", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "[e~[",
     // Of tool calls.
     "<|call|>", "<|calls|>", "<|tool_response>",
     // Of a source file: padding, or the start of another file or repository.
     "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|file_sep|>", "<|plamo:file_separator|>",
     "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"});

void make_control(std::optional<Token> token, Description& description) {
  if (!token || description.kinds[*token] == TokenKind::kControl) return;
  const std::string_view spelling = description.spellings[*token];
  if (!looks_like_tag(spelling)) return;
  description.kinds[*token] = TokenKind::kControl;
  const auto added = std::ranges::find(description.added, *token, &AddedToken::id);
  if (added != description.added.end()) {
    added->control = true;
  } else {
    description.added.push_back({.id = *token, .text = std::string(spelling), .control = true});
  }
}

}  // namespace

void mark_controls(Description& description) {
  make_control(description.bos, description);
  make_control(description.eos, description);
  // Merging may well have learnt "[EOS]" from ordinary text, but never a word in bars.
  for (size_t id = 0; id < description.kinds.size(); ++id) {
    const std::string_view spelling = description.spellings[id];
    if (description.kinds[id] != TokenKind::kOrdinary || !spelling.starts_with("<|")) continue;
    if (std::ranges::count(kWellKnownEndings, spelling) > 0) make_control(static_cast<Token>(id), description);
  }
}

std::vector<Token> endings_of(const Description& description, const TokenTable& vocabulary) {
  std::vector<Token> endings = description.other_endings;
  if (description.eos) endings.push_back(*description.eos);
  for (const std::string_view spelling : kWellKnownEndings) {
    const std::optional<Token> token = vocabulary.find(spelling);
    if (token && vocabulary.kind(*token) != TokenKind::kOrdinary) endings.push_back(*token);
  }
  // In Qwen's and Gemma's vocabularies it is HTML.
  if (const auto token = vocabulary.find("</s>"); token && vocabulary.kind(*token) == TokenKind::kControl) {
    endings.push_back(*token);
  }
  // Where a reply is several messages, as in gpt-oss, this one ends all but the last.
  const auto has = [&](std::string_view spelling) { return vocabulary.find(spelling).has_value(); };
  if (has("<|end|>") && (has("<|call|>") || has("<|calls|>")) && (has("<|return|>") || has("<|flush|>"))) {
    std::erase(endings, *vocabulary.find("<|end|>"));
  }
  std::ranges::sort(endings);
  return endings;
}

}  // namespace plimsoll::tokenizing

// The ways in which models write reasoning and tool calls, as data that the grammar and the parser share.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "text/grammar/bare_keys.h"

namespace plimsoll {

inline constexpr std::string_view kWhiteSpace = " \t\n\r";

struct ReasoningSyntax {
  std::string_view open;
  std::string_view close;
  std::string_view sign;          // what the source of a template holds if its model reasons this way
  std::string_view before_close;  // the white space that the model is used to
  std::string_view after_close;
};

// <think> comes first.
std::span<const ReasoningSyntax> reasoning_syntaxes();

// A reply's calls are
//   open  head NAME after_name ARGUMENTS tail  (again head NAME after_name ARGUMENTS tail)*  close
// where the arguments are an object in the syntax's notation or, if there is a key_open, any number of
//   key_open KEY key_close padding VALUE padding value_close
// All parts but the openings, `padding` and `value_close` are patterns. In a pattern, ~ stands for white space or none,
// # for an id of letters and digits, and (...) for something that the model may leave out.
struct CallSyntax {
  std::string_view open;
  std::string_view other_open;    // a second spelling, if there is one
  bool opens_only_first = false;  // they could be ordinary text, so they count only at the start of the answer
  // Spellings of `head` that begin a call without an opening, if a tool's name and the first byte of `after_name`
  // follow.
  std::array<std::string_view, 3> bare_heads;
  bool bare_only_first = false;
  std::string_view head;
  std::string_view after_name;
  std::string_view after_name_again;  // if there is one, the name comes a second time before it
  std::string_view tail;
  std::string_view again;
  std::string_view close;
  Notation notation = Notation::kJson;

  std::string_view key_open;
  std::string_view key_close;
  std::string_view string_key_close;  // replaces key_close before a string, if the syntax marks those
  std::string_view padding;
  std::string_view value_close;

  std::string_view silent_token;  // a control token that may come first, and is read as a space
  // Its templates ask for `open` in words and show no calls, so a call in the history is part of a message's text.
  bool is_written_by_caller = false;

  bool tagged() const { return !key_open.empty(); }
};

// Qwen's JSON comes first.
std::span<const CallSyntax> call_syntaxes();

struct WrittenCall {
  std::string_view name;
  std::string_view arguments;
};
// As a model would write them, in a syntax that is not tagged. The arguments are in its notation.
std::string write_calls(const CallSyntax& syntax, std::span<const WrittenCall> calls);
std::string write_call(const CallSyntax& syntax, std::string_view name, std::string_view arguments);

struct SyntaxMatch {
  std::optional<size_t> size;  // of the text that matches
  bool undecided = false;      // the text ends too soon to tell
};
// Matches a pattern at the start of `text`.
SyntaxMatch match_syntax(std::string_view text, std::string_view pattern);
// Matches all that lies between a tool's name and its arguments.
SyntaxMatch match_after_name(std::string_view text, const CallSyntax& syntax, std::string_view name);

// Whether a tool's name can be told from the syntax around it.
bool is_name_byte(char byte);
bool is_id_byte(char byte);

}  // namespace plimsoll

// The ways in which models write tool calls, as data that the grammar and the parser share.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace plimsoll {

inline constexpr std::string_view kOpenReasoning = "<think>";
inline constexpr std::string_view kCloseReasoning = "</think>";
inline constexpr std::string_view kWhiteSpace = " \t\n\r";

// A reply's calls are
//   open  head NAME after_name ARGUMENTS tail  (again head NAME after_name ARGUMENTS tail)*  close
// where the arguments are a JSON object or, if there is a key_open, any number of
//   key_open KEY key_close padding VALUE padding value_close
// A tilde stands for white space or none.
struct CallSyntax {
  std::string_view open;          // without tildes
  std::string_view other_open;    // a second spelling, if there is one
  bool opens_only_first = false;  // it could be ordinary text, so it counts only at the start of the answer
  std::string_view head;
  std::string_view after_name;
  std::string_view tail;
  std::string_view again;
  std::string_view close;

  std::string_view key_open;
  std::string_view key_close;
  std::string_view string_key_close;  // replaces key_close before a string, if the syntax marks those
  std::string_view padding;
  std::string_view value_close;

  std::string_view silent_token;  // a control token that may come first, and is read as a space

  bool tagged() const { return !key_open.empty(); }
};

// Qwen's JSON comes first.
std::span<const CallSyntax> call_syntaxes();

// One call as a model would write it, in a syntax that is not tagged.
std::string write_call(const CallSyntax& syntax, std::string_view name, std::string_view arguments);

struct SyntaxMatch {
  std::optional<size_t> size;  // of the text that matches
  bool undecided = false;      // the text ends too soon to tell
};
// Matches a part of a syntax at the start of `text`.
SyntaxMatch match_syntax(std::string_view text, std::string_view pattern);

// Whether a tool's name, or a key in a tag, can be told from the syntax around it.
bool is_name_byte(char byte);

}  // namespace plimsoll

#include "text/chat/call_syntax.h"

#include <algorithm>
#include <array>

namespace plimsoll {
namespace {

constexpr CallSyntax kQwenJson{.open = "<tool_call>",
                               .head = R"(~{~"name":~")",
                               .after_name = R"(",~"arguments":~)",
                               .tail = "~}~</tool_call>",
                               .again = "~<tool_call>"};

constexpr CallSyntax kQwenXml{.open = "<tool_call>",
                              .head = "~<function=",
                              .after_name = ">",
                              .tail = "~</function>~</tool_call>",
                              .again = "~<tool_call>",
                              .key_open = "~<parameter=",
                              .key_close = ">",
                              .padding = "\n",
                              .value_close = "</parameter>"};

constexpr CallSyntax kGlm{.open = "<tool_call>",
                          .tail = "~</tool_call>",
                          .again = "~<tool_call>",
                          .key_open = "~<arg_key>",
                          .key_close = "</arg_key>~<arg_value>",
                          .value_close = "</arg_value>"};

constexpr CallSyntax kDeepSeekV3{.open = "<｜tool▁calls▁begin｜>",
                                 .head = "~<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
                                 .after_name = "\n```json\n",
                                 .tail = "\n```<｜tool▁call▁end｜>",
                                 .close = "~<｜tool▁calls▁end｜>"};

constexpr CallSyntax kDeepSeekV31{.open = "<｜tool▁calls▁begin｜>",
                                  .head = "~<｜tool▁call▁begin｜>",
                                  .after_name = "<｜tool▁sep｜>",
                                  .tail = "<｜tool▁call▁end｜>",
                                  .close = "~<｜tool▁calls▁end｜>"};

constexpr CallSyntax kDeepSeekV32{.open = "<｜DSML｜function_calls>",
                                  .head = "~<｜DSML｜invoke name=\"",
                                  .after_name = "\">",
                                  .tail = "~</｜DSML｜invoke>",
                                  .close = "~</｜DSML｜function_calls>",
                                  .key_open = "~<｜DSML｜parameter name=\"",
                                  .key_close = R"(" string="false">)",
                                  .string_key_close = R"(" string="true">)",
                                  .value_close = "</｜DSML｜parameter>"};

constexpr CallSyntax kLlama3{.open = R"({"name":)",
                             .other_open = R"({"type": "function", "name":)",
                             .opens_only_first = true,
                             .head = R"(~")",
                             .after_name = R"(",~"parameters":~)",
                             .tail = "~}",
                             .again = R"(~{"name":)",
                             .silent_token = "<|python_tag|>"};

constexpr std::array kSyntaxes = {kQwenJson, kQwenXml, kGlm, kDeepSeekV3, kDeepSeekV31, kDeepSeekV32, kLlama3};

// With a space after a colon or a comma, and a line break between a tag and a brace.
void append_spaced(std::string_view pattern, std::string& out) {
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '~') {
      out += pattern[i];
    } else if (out.ends_with(':') || out.ends_with(',')) {
      out += ' ';
    } else if (i + 1 < pattern.size() && (pattern[i + 1] == '{' || (out.ends_with('}') && pattern[i + 1] == '<'))) {
      out += '\n';
    }
  }
}

}  // namespace

std::span<const CallSyntax> call_syntaxes() { return kSyntaxes; }

std::string write_call(const CallSyntax& syntax, std::string_view name, std::string_view arguments) {
  std::string text(syntax.open);
  append_spaced(syntax.head, text);
  text += name;
  append_spaced(syntax.after_name, text);
  text += arguments;
  append_spaced(syntax.tail, text);
  append_spaced(syntax.close, text);
  return text;
}

SyntaxMatch match_syntax(std::string_view text, std::string_view pattern) {
  size_t size = 0;
  for (const char wanted : pattern) {
    if (wanted == '~') size = std::min(text.find_first_not_of(kWhiteSpace, size), text.size());
    if (size == text.size()) return {.undecided = true};
    if (wanted != '~' && text[size++] != wanted) return {};
  }
  return {.size = size};
}

bool is_name_byte(char byte) {
  return static_cast<unsigned char>(byte) > ' ' && std::string_view("\"<>\\").find(byte) == std::string_view::npos;
}

}  // namespace plimsoll

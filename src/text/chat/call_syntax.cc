#include "text/chat/call_syntax.h"

#include <algorithm>

namespace plimsoll {
namespace {

constexpr auto kReasoningSyntaxes = std::to_array<ReasoningSyntax>({
    {.open = "<think>", .close = "</think>", .sign = "think>", .before_close = "\n", .after_close = "\n\n"},
    {.open = "[THINK]", .close = "[/THINK]", .sign = "[THINK]"},
    {.open = "<|channel>thought", .close = "<channel|>", .sign = "<channel|>", .before_close = "\n"},
});

constexpr CallSyntax kQwenJson{.open = "<tool_call>",
                               .bare_heads = {R"({"name": ")", R"({"name":")", "{\n  \"name\": \""},
                               .bare_only_first = true,
                               .head = R"(~{~"name":~")",
                               .after_name = R"(",~"arguments":~)",
                               .tail = "(~})(~</tool_call>)",
                               .again = "(~<tool_call>)"};

constexpr CallSyntax kQwenXml{.open = "<tool_call>",
                              .bare_heads = {"<function="},
                              .head = "~<function=",
                              .after_name = ">",
                              .tail = "(~</function>)(~</tool_call>)",
                              .again = "(~<tool_call>)",
                              .key_open = "~<parameter=",
                              .key_close = ">",
                              .padding = "\n",
                              .value_close = "</parameter>"};

constexpr CallSyntax kZaya = [] {
  CallSyntax syntax = kQwenXml;
  syntax.open = "<zyphra_tool_call>";
  syntax.tail = "(~</function>)(~</zyphra_tool_call>)";
  syntax.again = "(~<zyphra_tool_call>)";
  return syntax;
}();

constexpr CallSyntax kGlm{.open = "<tool_call>",
                          .tail = "(~</tool_call>)",
                          .again = "~<tool_call>",
                          .key_open = "~<arg_key>",
                          .key_close = "</arg_key>~<arg_value>",
                          .value_close = "</arg_value>"};

constexpr CallSyntax kDeepSeekV3{.open = "<｜tool▁calls▁begin｜>",
                                 .bare_heads = {"<｜tool▁call▁begin｜>function<｜tool▁sep｜>"},
                                 .head = "~<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
                                 .after_name = "\n```json\n",
                                 .tail = "(\n```)(<｜tool▁call▁end｜>)",
                                 .close = "(~<｜tool▁calls▁end｜>)"};

constexpr CallSyntax kDeepSeekV31{.open = "<｜tool▁calls▁begin｜>",
                                  .bare_heads = {"<｜tool▁call▁begin｜>"},
                                  .head = "~<｜tool▁call▁begin｜>",
                                  .after_name = "<｜tool▁sep｜>",
                                  .tail = "(<｜tool▁call▁end｜>)",
                                  .close = "(~<｜tool▁calls▁end｜>)"};

constexpr CallSyntax kDeepSeekV32{.open = "<｜DSML｜function_calls>",
                                  .bare_heads = {"<｜DSML｜invoke name=\""},
                                  .head = "~<｜DSML｜invoke name=\"",
                                  .after_name = "\">",
                                  .tail = "(~</｜DSML｜invoke>)",
                                  .close = "(~</｜DSML｜function_calls>)",
                                  .key_open = "~<｜DSML｜parameter name=\"",
                                  .key_close = R"(" string="false">)",
                                  .string_key_close = R"(" string="true">)",
                                  .value_close = "</｜DSML｜parameter>"};

constexpr CallSyntax kDeepSeekV4 = [] {
  CallSyntax syntax = kDeepSeekV32;
  syntax.open = "<｜DSML｜tool_calls>";
  syntax.close = "(~</｜DSML｜tool_calls>)";
  return syntax;
}();

constexpr CallSyntax kMiniMaxM2{.open = "<minimax:tool_call>",
                                .bare_heads = {"<invoke name=\""},
                                .head = "~<invoke name=\"",
                                .after_name = "\">",
                                .tail = "(~</invoke>)",
                                .close = "(~</minimax:tool_call>)",
                                .key_open = "~<parameter name=\"",
                                .key_close = "\">",
                                .value_close = "</parameter>"};

constexpr CallSyntax kKimiK2{.open = "<|tool_calls_section_begin|>",
                             .bare_heads = {"<|tool_call_begin|>functions."},
                             .head = "~<|tool_call_begin|>~functions.",
                             .after_name = ":#~<|tool_call_argument_begin|>~",
                             .tail = "(~<|tool_call_end|>)",
                             .close = "(~<|tool_calls_section_end|>)"};

constexpr CallSyntax kMistral{
    .open = "[TOOL_CALLS]", .head = "~", .after_name = "([CALL_ID]#)[ARGS]~", .again = "~[TOOL_CALLS]"};

constexpr CallSyntax kMistralList{.open = "[TOOL_CALLS]",
                                  .bare_heads = {R"([{"name": ")", R"([{"name":")"},
                                  .bare_only_first = true,
                                  .head = R"((~[)~{~"name":~")",
                                  .after_name = R"(",~"arguments":~)",
                                  .tail = R"((,~"id":~"#")(~}))",
                                  .again = ",~",
                                  .close = "(~])"};

constexpr CallSyntax kGranite = [] {
  CallSyntax syntax = kMistralList;
  syntax.open = "<|tool_call|>";
  syntax.other_open = "<tool_call>";
  syntax.is_written_by_caller = true;
  return syntax;
}();

constexpr CallSyntax kLlama3{.open = R"({"name":)",
                             .other_open = R"({"type": "function", "name":)",
                             .opens_only_first = true,
                             .head = R"(~")",
                             .after_name = R"(",~"parameters":~)",
                             .tail = "(~})",
                             .again = R"(~{"name":)",
                             .silent_token = "<|python_tag|>"};

constexpr CallSyntax kGemma4{.open = "<|tool_call>",
                             .head = "~call:",
                             .tail = "(~<tool_call|>)",
                             .again = "~<|tool_call>",
                             .notation = Notation::kBareKeys};

constexpr std::array kSyntaxes = {kQwenJson,    kQwenXml,     kZaya,       kGlm,    kDeepSeekV3,
                                  kDeepSeekV31, kDeepSeekV32, kDeepSeekV4, kKimiK2, kMistral,
                                  kMistralList, kGranite,     kLlama3,     kGemma4, kMiniMaxM2};

// With a space after a colon or a comma, a line break between a tag and a brace, and no id that may be left out.
void append_spaced(std::string_view pattern, std::string& out) {
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char byte = pattern[i];
    const char next = i + 1 < pattern.size() ? pattern[i + 1] : '\0';
    if (byte == '(' && pattern.find('#', i) < pattern.find(')', i)) {
      i = pattern.find(')', i);
    } else if (byte != '~') {
      if (byte != '(' && byte != ')') out += byte == '#' ? '0' : byte;
    } else if (out.ends_with(':') || out.ends_with(',')) {
      out += ' ';
    } else if ((out.ends_with('>') && next == '{') || (out.ends_with('}') && next == '<')) {
      out += '\n';
    }
  }
}

}  // namespace

std::span<const ReasoningSyntax> reasoning_syntaxes() { return kReasoningSyntaxes; }
std::span<const CallSyntax> call_syntaxes() { return kSyntaxes; }

std::string write_calls(const CallSyntax& syntax, std::span<const WrittenCall> calls) {
  std::string text(syntax.open);
  for (const WrittenCall& call : calls) {
    // What a head begins with and may leave out is the start of a list.
    const bool is_first = &call == calls.data();
    if (!is_first) append_spaced(syntax.again, text);
    append_spaced(syntax.head.substr(is_first || !syntax.head.starts_with('(') ? 0 : syntax.head.find(')')), text);
    text += call.name;
    append_spaced(syntax.after_name, text);
    if (!syntax.after_name_again.empty()) append_spaced(syntax.after_name_again, text.append(call.name));
    text += call.arguments;
    append_spaced(syntax.tail, text);
  }
  append_spaced(syntax.close, text);
  return text;
}

std::string write_call(const CallSyntax& syntax, std::string_view name, std::string_view arguments) {
  return write_calls(syntax, std::array{WrittenCall{name, arguments}});
}

SyntaxMatch match_syntax(std::string_view text, std::string_view pattern) {
  size_t size = 0;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char wanted = pattern[i];
    if (wanted == '(') {
      const size_t end = pattern.find(')', i);
      const SyntaxMatch part = match_syntax(text.substr(size), pattern.substr(i + 1, end - i - 1));
      if (part.undecided) return part;
      size += part.size.value_or(0);
      i = end;
      continue;
    }
    if (wanted == '~') size = std::min(text.find_first_not_of(kWhiteSpace, size), text.size());
    if (wanted == '#') size = std::ranges::find_if_not(text.substr(size), is_id_byte) - text.begin();
    if (size == text.size()) return {.undecided = true};
    if (wanted != '~' && wanted != '#' && text[size++] != wanted) return {};
  }
  return {.size = size};
}

SyntaxMatch match_after_name(std::string_view text, const CallSyntax& syntax, std::string_view name) {
  const SyntaxMatch first = match_syntax(text, syntax.after_name);
  if (!first.size || syntax.after_name_again.empty()) return first;
  text.remove_prefix(*first.size);
  if (!text.starts_with(name)) return {.undecided = name.starts_with(text)};
  SyntaxMatch second = match_syntax(text.substr(name.size()), syntax.after_name_again);
  if (second.size) *second.size += *first.size + name.size();
  return second;
}

bool is_name_byte(char byte) {
  return static_cast<unsigned char>(byte) > ' ' && std::string_view("\"<>\\").find(byte) == std::string_view::npos;
}

bool is_id_byte(char byte) {
  return (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

}  // namespace plimsoll

// The text that these print is what each model was trained on. tools/oracles/builtin_prompts.py checks it.
#include "text/builtin_templates.h"

namespace plimsoll {
namespace {

constexpr std::string_view kGlm52 = R"({%- set thinks = enable_thinking | default(true) -%}
{{ '[gMASK]<sop>' }}
{%- if thinks -%}
  {%- set level = 'high' if reasoning_effort == 'high' else 'max' -%}
  {{ '<|system|>Reasoning Effort: ' ~ level | capitalize }}
{%- endif -%}
{%- if tools -%}
  {{ '<|system|>\n# Tools\n\nYou may call one or more functions to assist with the user query.\n\n' }}
  {{- 'You are provided with function signatures within <tools></tools> XML tags:\n<tools>\n' }}
  {%- for tool in tools %}{{ tool.function | tojson ~ '\n' }}{% endfor -%}
  {{ '</tools>\n\nFor each function call, output the function name and arguments within the following XML format:\n' }}
  {{- '<tool_call>{function-name}<arg_key>{arg-key-1}</arg_key><arg_value>{arg-value-1}</arg_value>' }}
  {{- '<arg_key>{arg-key-2}</arg_key><arg_value>{arg-value-2}</arg_value>...</tool_call>' }}
{%- endif -%}
{%- set roles = messages | map(attribute='role') | list -%}
{%- set ahead = namespace(questions=roles.count('user')) -%}
{%- for message in messages -%}
  {%- set text = message.content or '' -%}
  {%- if message.role == 'assistant' -%}
    {%- set thought = message.reasoning_content -%}
    {%- if thought is not string and '</think>' in text -%}
      {%- set thought = text.partition('</think>')[0].rpartition('<think>')[2] -%}
      {%- set text = text.rpartition('</think>')[2] -%}
    {%- endif -%}
    {%- set keeps_thought = ahead.questions == 0 or not clear_thinking | default(true) -%}
    {{ '<|assistant|><think>' ~ (thought if keeps_thought and thought else '') ~ '</think>' ~ text | trim }}
    {%- for call in message.tool_calls or [] -%}
      {{ '<tool_call>' ~ call.function.name }}
      {%- for key, value in call.function.arguments | items -%}
        {{ '<arg_key>' ~ key ~ '</arg_key><arg_value>' }}{{ value if value is string else value | tojson }}
        {{- '</arg_value>' }}
      {%- endfor -%}
      {{ '</tool_call>' }}
    {%- endfor -%}
  {%- elif message.role == 'tool' -%}
    {{ '<|observation|>' if loop.first or loop.previtem.role != 'tool' }}
    {{- '<tool_response>' ~ text ~ '</tool_response>' }}
  {%- else -%}
    {%- if message.role == 'user' %}{% set ahead.questions = ahead.questions - 1 %}{% endif -%}
    {{ '<|' ~ message.role ~ '|>' ~ text }}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt %}{{ '<|assistant|><think>' }}{{ '</think>' if not thinks }}{% endif -%}
)";

// A system message has no marker, so only the first can be told from the turns around it.
constexpr std::string_view kDeepSeekV32 = R"({%- set thinks = thinking | default(enable_thinking) | default(false) -%}
{%- macro open(name) %}{{ '<｜DSML｜' ~ name }}{% endmacro -%}
{%- macro close(name) %}{{ '</｜DSML｜' ~ name ~ '>' }}{% endmacro -%}
{%- set has_system = messages[0].role == 'system' -%}
{{ '<｜begin▁of▁sentence｜>' }}{{ messages[0].content if has_system }}
{%- if tools -%}
  {{ "\n\n## Tools\n\nYou have access to a set of tools you can use to answer the user's question.\n" }}
  {{- 'You can invoke functions by writing a "' ~ open('function_calls>') }}
  {{- '" block like the following as part of your reply to the user:\n' ~ open('function_calls>\n') }}
  {{- open('invoke name="$FUNCTION_NAME">\n') ~ open('parameter name="$PARAMETER_NAME" string="true|false">') }}
  {{- '$PARAMETER_VALUE' ~ close('parameter') ~ '\n...\n' ~ close('invoke') ~ '\n' }}
  {{- open('invoke name="$FUNCTION_NAME2">\n...\n') ~ close('invoke') ~ '\n' ~ close('function_calls') ~ '\n\n' }}
  {{- 'String and scalar parameters should be specified as is without any escaping or quotes, while lists and ' }}
  {{- 'objects should use JSON format. The "string" attribute should be set to "true" for string type parameters ' }}
  {{- 'and "false" for other types (numbers, booleans, arrays, objects).\n\n' }}
  {{- 'If the thinking_mode is enabled, then after function results you should strongly consider outputting a ' }}
  {{- 'thinking block. Here is an example:\n\n' ~ open('function_calls>\n...\n') ~ close('function_calls') }}
  {{- '\n\n<function_results>\n...\n</function_results>\n\n<think>...thinking about results</think>\n\n' }}
  {{- 'Here are the functions available in JSONSchema format:\n<functions>\n' }}
  {%- for tool in tools %}{{ tool.function | tojson ~ '\n' }}{% endfor -%}
  {{ '</functions>\n' }}
{%- endif -%}
{%- set roles = messages | map(attribute='role') | list -%}
{%- set ahead = namespace(questions=roles.count('user')) -%}
{%- macro opening() %}{{ '<think>' if thinks and ahead.questions == 0 else '</think>' }}{% endmacro -%}
{%- for message in messages[1 if has_system else 0:] -%}
  {%- set text = message.content or '' -%}
  {%- if message.role == 'user' -%}
    {%- set ahead.questions = ahead.questions - 1 -%}
    {{ '<｜User｜>' ~ text ~ '<｜Assistant｜>' ~ opening() }}
  {%- elif message.role == 'tool' -%}
    {{ '\n\n<function_results>' if loop.first or loop.previtem.role != 'tool' }}{{ '\n<result>' ~ text ~ '</result>' }}
    {{- '\n</function_results>\n\n' ~ opening() if loop.last or loop.nextitem.role != 'tool' }}
  {%- elif message.role == 'assistant' -%}
    {{ (message.reasoning_content or '') ~ '</think>' if opening() == '<think>' }}{{ text }}
    {%- for call in message.tool_calls or [] -%}
      {{ '\n\n' ~ open('function_calls>') if loop.first }}{{ '\n' ~ open('invoke name="') ~ call.function.name ~ '">\n' }}
      {%- for key, value in call.function.arguments | items -%}
        {{ '\n' if not loop.first }}{{ open('parameter name="') ~ key ~ '" string="' }}
        {{- 'true">' ~ value if value is string else 'false">' ~ value | tojson }}{{ close('parameter') }}
      {%- endfor -%}
      {{ '\n' ~ close('invoke') }}{{ '\n' ~ close('function_calls') if loop.last }}
    {%- endfor -%}
    {{ '<｜end▁of▁sentence｜>' }}
  {%- else -%}
    {{ raise_exception('only the first message may be a system message') }}
  {%- endif -%}
{%- endfor -%}
{{ '<｜Assistant｜>' ~ opening() if add_generation_prompt and roles[-1] not in ('user', 'tool') }}
)";

bool is_one_token(const Tokenizer& tokenizer, const char* spelling) {
  const Result<std::vector<Token>> tokens = tokenizer.encode(MarkedText{{spelling, true}});
  return tokens.ok() && tokens->size() == 1;
}

}  // namespace

std::optional<std::string_view> builtin_template(const Catalogue& catalogue, const Tokenizer& tokenizer) {
  const std::optional<std::string_view> type =
      catalogue.metadata.text(catalogue.container == Container::kGguf ? "general.architecture" : "model_type");
  // Colibri's converter takes GLM's chat model, and leaves its template behind.
  if (catalogue.container == Container::kColibri && type == "glm_moe_dsa") return kGlm52;
  // DeepSeek gives this format as a Python program. The token belongs to its tool calls, so it marks the chat model.
  if ((type == "deepseek_v32" || type == "deepseek32") && is_one_token(tokenizer, "｜DSML｜")) return kDeepSeekV32;
  return std::nullopt;
}

}  // namespace plimsoll

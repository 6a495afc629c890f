#include "text/jinja/render.h"

#include "text/jinja/interpreter.h"

namespace plimsoll::jinja {
namespace {

MarkedText to_spans(const Text& text) {
  RenderBudget::take_heap(text.size() + text.span_count() * (sizeof(TextSpan) + RenderBudget::with_overhead(1)));
  MarkedText spans;
  spans.reserve(text.span_count());
  for (size_t i = 0; i < text.span_count(); ++i) {
    const Text span = text.span(i);
    spans.push_back({std::string(span.bytes()), span.wholly_trusted()});
  }
  return spans;
}

}  // namespace

Result<MarkedText> render(const Program& program, Bytes most_output, uint64_t messages,
                          const std::function<void(const Value& variables)>& set_variables) {
  const RenderBudget budget(most_output, messages);
  Collector collector;
  Interpreter interpreter;
  try {
    const Value variables = Value::container(Kind::kScope);
    set_variables(variables);
    return to_spans(interpreter.capture(*program.root, variables).text());
  } catch (const TemplateError& failure) {
    const auto& [kind, cause] = failure.error;
    const std::string place = interpreter.line() == 0 ? "" : ", line " + std::to_string(interpreter.line());
    return Error{kind, "chat template" + place + ": " + cause};
  }
}

}  // namespace plimsoll::jinja

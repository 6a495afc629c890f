#include <utility>

#include "text/jinja/access.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace plimsoll::jinja {

Value Interpreter::scope_inside(const Value& outer) {
  Value scope = Value::container(Kind::kScope);
  scope.contents().context = outer;
  return scope;
}

void Interpreter::define(const Value& scope, std::string_view name, Value value) {
  set_entry(scope, Value::borrowed(name, true), std::move(value));
}

Value Interpreter::capture(const Node& statement, const Value& outer) {
  TextBuffer out;
  execute(statement, scope_inside(outer), out);
  return Value::string(std::move(out));
}

// A failure skips the restoring of the line, which so stays the innermost one.
Interpreter::Flow Interpreter::execute(const Node& node, const Value& scope, TextBuffer& out) {
  const uint32_t outer_line = std::exchange(line_, node.line);
  const RenderBudget::Level level;
  RenderBudget::spend(1);
  const Flow flow = execute_form(node, scope, out);
  line_ = outer_line;
  return flow;
}

Interpreter::Flow Interpreter::execute_form(const Node& node, const Value& scope, TextBuffer& out) {
  switch (node.form) {
    case Form::kBlock:
      for (const Node* statement : node.children) {
        if (const Flow flow = execute(*statement, scope, out); flow != Flow::kOnward) return flow;
      }
      return Flow::kOnward;
    case Form::kIf:
      return execute_if(node, scope, out);
    case Form::kFor:
      return run_loop(node, evaluate(node[1], scope), scope, 0, out);
    case Form::kWith:
      return execute_with(node, scope, out);
    case Form::kBreak:
      return Flow::kBreak;
    case Form::kContinue:
      return Flow::kContinue;
    case Form::kSet:
      assign(node[0], evaluate(node[1], scope), scope);
      return Flow::kOnward;
    default:
      print(out, evaluate(node, scope));
      return Flow::kOnward;
  }
}

Interpreter::Flow Interpreter::execute_if(const Node& node, const Value& scope, TextBuffer& out) {
  size_t branch = 0;
  for (; branch + 1 < node.children.size(); branch += 2) {
    if (truthy(evaluate(node[branch], scope))) return execute(node[branch + 1], scope, out);
  }
  return branch < node.children.size() ? execute(node[branch], scope, out) : Flow::kOnward;
}

Interpreter::Flow Interpreter::execute_with(const Node& node, const Value& scope, TextBuffer& out) {
  const Value inner = scope_inside(scope);
  for (size_t i = 0; i + 1 < node.children.size(); i += 2) assign(node[i], evaluate(node[i + 1], scope), inner);
  return execute(*node.children.back(), inner, out);
}

void Interpreter::assign(const Node& target, const Value& value, const Value& scope) {
  if (target.form == Form::kName) return define(scope, target.text, value);
  if (target.form == Form::kAttribute) {
    const Value object = evaluate(target[0], scope);
    if (!object.is(Kind::kNamespace)) object.fail_as_not("a namespace");
    return define(object, target.text, value);
  }
  const RenderBudget::Level level;
  const Value parts = iterate(value);
  if (parts.items().size() != target.children.size()) {
    fail("cannot unpack {} values into {} names", parts.items().size(), target.children.size());
  }
  for (size_t i = 0; i < target.children.size(); ++i) assign(target[i], parts.items()[i], scope);
}

}  // namespace plimsoll::jinja

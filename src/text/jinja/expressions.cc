#include <span>
#include <utility>

#include "text/jinja/access.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/operators.h"

namespace plimsoll::jinja {
namespace {

Value look_up(std::string_view name, const Value& innermost) {
  for (const Value* scope = &innermost; scope->is(Kind::kScope); scope = &scope->contents().context) {
    if (const Value* value = find_entry(*scope, name)) return *value;
  }
  if (find_function(name) == nullptr) return Value::undefined(name);
  return Value::container(Kind::kFunction, {Value::borrowed(name, false)});
}

Value make_macro(const Node& node, const Value& scope) {
  Value macro = Value::container(Kind::kMacro);
  macro.contents().node = &node;
  macro.contents().context = scope;
  return macro;
}

std::span<const Node* const> after_first(const Node& node) { return std::span(node.children).subspan(1); }

}  // namespace

Value Interpreter::evaluate(const Node& node, const Value& scope) {
  const uint32_t outer_line = std::exchange(line_, node.line);
  const RenderBudget::Level level;
  RenderBudget::spend(1);
  Value value = evaluate_form(node, scope);
  line_ = outer_line;
  return value;
}

Value Interpreter::evaluate_form(const Node& node, const Value& scope) {
  switch (node.form) {
    case Form::kString:
      return Value::borrowed(node.text, true);
    case Form::kInteger:
      return Value::integer(node.integer);
    case Form::kFloat:
      return Value::real(node.real);
    case Form::kBool:
      return Value::boolean(node.integer != 0);
    case Form::kName:
      return look_up(node.text, scope);
    case Form::kList:
      return evaluate_collection(Kind::kList, node, scope);
    case Form::kTuple:
      return evaluate_collection(Kind::kTuple, node, scope);
    case Form::kDict:
      return evaluate_collection(Kind::kDict, node, scope);
    case Form::kAttribute:
    case Form::kItem:
      return evaluate_member(node, scope);
    case Form::kSlice:
      return evaluate_slice(node, scope);
    case Form::kCall:
    case Form::kFilter:
    case Form::kTest:
      return evaluate_call(node, scope);
    case Form::kNot:
      return Value::boolean(!truthy(evaluate(node[0], scope)));
    case Form::kSign:
      return evaluate_sign(node, scope);
    case Form::kAnd:
    case Form::kOr:
      return evaluate_logical(node, scope);
    case Form::kChain:
      return evaluate_chain(node, scope);
    case Form::kComparison:
      return evaluate_comparison(node, scope);
    case Form::kConditional:
      if (truthy(evaluate(node[1], scope))) return evaluate(node[0], scope);
      return node.children[2] != nullptr ? evaluate(node[2], scope) : Value();
    case Form::kCapture:
      return capture(node[0], scope);
    case Form::kMacro:
      return make_macro(node, scope);
    default:
      CHECK(node.form == Form::kNone);
      return Value::none();
  }
}

Value Interpreter::evaluate_collection(Kind kind, const Node& node, const Value& scope) {
  Value collection = Value::container(kind);
  collection.items().reserve(node.children.size());
  for (size_t i = 0; i < node.children.size(); ++i) {
    Value item = evaluate(node[i], scope);
    if (kind == Kind::kDict) {
      set_entry(collection, std::move(item), evaluate(node[++i], scope));
    } else {
      collection.items().push_back(std::move(item));
    }
  }
  return collection;
}

Value Interpreter::evaluate_member(const Node& node, const Value& scope) {
  const Value object = evaluate(node[0], scope);
  if (node.form == Form::kAttribute) {
    return object.is(Kind::kLoop) ? loop_attribute(object, node.text) : get_attribute(object, node.text);
  }
  const Value key = evaluate(node[1], scope);
  Value item =
      object.is(Kind::kLoop) && key.is(Kind::kString) ? loop_attribute(object, key.bytes()) : get_item(object, key);
  if (item.is(Kind::kUndefined) && node[1].form == Form::kString) return Value::undefined(node[1].text);
  return item;
}

Value Interpreter::evaluate_slice(const Node& node, const Value& scope) {
  const auto part = [&](size_t i) { return node.children[i] != nullptr ? evaluate(node[i], scope) : Value::none(); };
  const Value object = part(0);
  const Value start = part(1);
  const Value stop = part(2);
  return get_slice(object, start, stop, part(3));
}

Value Interpreter::evaluate_sign(const Node& node, const Value& scope) {
  const Value number = evaluate(node[0], scope);
  if (!number.is_number()) number.fail_as_not("a number");
  return calculate(Operator::kMultiply, number, Value::integer(node.op == Operator::kSubtract ? -1 : 1));
}

Value Interpreter::evaluate_logical(const Node& node, const Value& scope) {
  Value value;
  for (const Node* operand : node.children) {
    value = evaluate(*operand, scope);
    if (truthy(value) == (node.form == Form::kOr)) break;
  }
  return value;
}

Value Interpreter::evaluate_chain(const Node& node, const Value& scope) {
  Value value = evaluate(node[0], scope);
  for (const Node* operand : after_first(node)) {
    line_ = operand->line;
    value = calculate(operand->op, value, evaluate((*operand)[0], scope));
  }
  return value;
}

Value Interpreter::evaluate_comparison(const Node& node, const Value& scope) {
  Value left = evaluate(node[0], scope);
  for (const Node* operand : after_first(node)) {
    Value right = evaluate((*operand)[0], scope);
    if (!compare(operand->op, left, right)) return Value::boolean(false);
    left = std::move(right);
  }
  return Value::boolean(true);
}

}  // namespace plimsoll::jinja

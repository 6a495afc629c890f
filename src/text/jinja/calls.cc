#include <algorithm>
#include <span>

#include "text/jinja/access.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

using Parameters = std::span<const Node* const>;

// The named arguments that fill none of the parameters.
Value spare_keywords(Parameters parameters, const CallArguments& arguments) {
  Value spare = Value::container(Kind::kDict);
  if (!arguments.named) return spare;
  const Parameters open = parameters.subspan(std::min(arguments.positional.size(), parameters.size()));
  const Vector<Value>& named = arguments.named->items();
  for (size_t i = 0; i < named.size(); i += 2) {
    const std::string_view name = named[i].bytes();
    RenderBudget::spend(open.size() * (1 + name.size() / 128));
    if (name == "caller" || std::ranges::any_of(open, [&](const Node* each) { return each->text == name; })) continue;
    set_entry(spare, named[i], named[i + 1]);
  }
  return spare;
}

// Defines `varargs`, `kwargs` and `caller`, or refuses the arguments that would go there.
[[gnu::noinline]] void bind_spare_arguments(const Node& macro, Parameters parameters, const CallArguments& arguments,
                                            const Value& scope) {
  if (macro.uses_varargs) {
    const Value spare = Value::container(Kind::kTuple);
    spare.items() = arguments.without_first(parameters.size()).positional;
    set_entry(scope, Value::borrowed("varargs", false), spare);
  } else if (arguments.positional.size() > parameters.size()) {
    fail("the macro '{}' takes at most {} arguments", excerpt(macro.text), parameters.size());
  }
  if (!macro.uses_kwargs && !arguments.named) return;
  const Value spare = spare_keywords(parameters, arguments);
  if (macro.uses_kwargs) {
    set_entry(scope, Value::borrowed("kwargs", false), spare);
  } else if (!spare.items().empty()) {
    fail("the macro '{}' has no open parameter '{}'", excerpt(macro.text), excerpt(spare.items()[0].bytes()));
  }
  if (const Value* caller = arguments.find(arguments.positional.size(), "caller")) {
    set_entry(scope, Value::borrowed("caller", false), *caller);
  }
}

}  // namespace

Value Interpreter::evaluate_call(const Node& node, const Value& scope) {
  const Value subject = evaluate(node[0], scope);
  const CallArguments arguments = evaluate_arguments(node, scope);
  if (node.form == Form::kFilter) return apply_filter(node.text, subject, arguments);
  if (node.form == Form::kTest) return Value::boolean(apply_test(node.text, subject, arguments));
  return call(subject, arguments);
}

CallArguments Interpreter::evaluate_arguments(const Node& node, const Value& scope) {
  CallArguments arguments;
  for (const Node* argument : std::span(node.children).subspan(1)) {
    if (argument->form == Form::kKeyword || argument->form == Form::kSpreadKeywords) {
      if (!arguments.named) arguments.named = Value::container(Kind::kDict);
      const Value value = evaluate((*argument)[0], scope);
      if (argument->form == Form::kKeyword) {
        define(*arguments.named, argument->text, value);
      } else {
        set_entries(*arguments.named, value);
      }
    } else if (argument->form == Form::kSpread) {
      const Value spread = iterate(evaluate((*argument)[0], scope));
      RenderBudget::spend(spread.items().size());
      arguments.positional.insert(arguments.positional.end(), spread.begin(), spread.end());
    } else {
      arguments.positional.push_back(evaluate(*argument, scope));
    }
  }
  return arguments;
}

Value Interpreter::call(const Value& callee, const CallArguments& arguments) {
  RenderBudget::spend(4);
  if (callee.is(Kind::kMacro)) return call_macro(callee, arguments);
  if (callee.is(Kind::kLoop)) return call_loop(callee, arguments);
  if (!callee.is(Kind::kMethod) && !callee.is(Kind::kFunction)) callee.fail_as_not("something to call");
  const Value& receiver = callee.contents().context;
  const std::string_view name = callee.items()[0].bytes();
  if (receiver.is(Kind::kLoop)) return call_loop_method(receiver, name, arguments);
  const Builtin builtin = callee.is(Kind::kMethod) ? find_method(receiver.kind(), name) : find_function(name);
  return builtin(receiver, arguments);
}

Value Interpreter::call_macro(const Value& macro, const CallArguments& arguments) {
  const RenderBudget::Level level;
  const Node& node = *macro.contents().node;
  const Parameters parameters = std::span(node.children).first(node.children.size() - 1);
  const Value scope = scope_inside(macro.contents().context);
  bind_spare_arguments(node, parameters, arguments, scope);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Node& parameter = *parameters[i];
    if (const Value* given = arguments.find(i, parameter.text)) {
      define(scope, parameter.text, *given);
    } else if (parameter.children[0] != nullptr) {
      define(scope, parameter.text, evaluate(parameter[0], scope));
    } else {
      define(scope, parameter.text, Value::undefined(parameter.text));
    }
  }
  return capture(*node.children.back(), scope);
}

}  // namespace plimsoll::jinja

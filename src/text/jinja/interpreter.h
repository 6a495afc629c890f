// Walks a parsed template.
#pragma once

#include <cstdint>
#include <string_view>

#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"
#include "text/jinja/value.h"

namespace plimsoll::jinja {

class Interpreter {
 public:
  // What a statement prints when it runs in a new scope inside `outer`.
  Value capture(const Node& statement, const Value& outer);
  // After a failure, the line at which it happened.
  uint32_t line() const { return line_; }

 private:
  enum class Flow : uint8_t { kOnward, kBreak, kContinue };

  static Value scope_inside(const Value& outer);
  static void define(const Value& scope, std::string_view name, Value value);

  // statements.cc
  Flow execute(const Node& node, const Value& scope, TextBuffer& out);
  Flow execute_form(const Node& node, const Value& scope, TextBuffer& out);
  Flow execute_if(const Node& node, const Value& scope, TextBuffer& out);
  Flow execute_with(const Node& node, const Value& scope, TextBuffer& out);
  void assign(const Node& target, const Value& value, const Value& scope);

  // expressions.cc
  Value evaluate(const Node& node, const Value& scope);
  Value evaluate_form(const Node& node, const Value& scope);
  Value evaluate_collection(Kind kind, const Node& node, const Value& scope);
  Value evaluate_member(const Node& node, const Value& scope);
  Value evaluate_slice(const Node& node, const Value& scope);
  Value evaluate_sign(const Node& node, const Value& scope);
  Value evaluate_logical(const Node& node, const Value& scope);
  Value evaluate_chain(const Node& node, const Value& scope);
  Value evaluate_comparison(const Node& node, const Value& scope);

  // calls.cc
  Value evaluate_call(const Node& node, const Value& scope);
  CallArguments evaluate_arguments(const Node& node, const Value& scope);
  Value call(const Value& callee, const CallArguments& arguments);
  Value call_macro(const Value& macro, const CallArguments& arguments);

  // loops.cc
  Flow run_loop(const Node& node, const Value& sequence, const Value& scope, int64_t depth, TextBuffer& out);
  bool has_item(const Value& loop, size_t index);
  size_t loop_length(const Value& loop);
  Value loop_attribute(const Value& loop, std::string_view name);
  Value call_loop(const Value& loop, const CallArguments& arguments);
  static Value call_loop_method(const Value& loop, std::string_view name, const CallArguments& arguments);

  uint32_t line_ = 0;
};

}  // namespace plimsoll::jinja

// `for`, and its `loop` variable. A template can keep that variable after the loop ends, so all of its state is in a
// container: the node is the statement, the context is the scope around it, and the items are the slots below.
#include <limits>

#include "text/jinja/access.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/operators.h"

namespace plimsoll::jinja {
namespace {

enum Slot : uint8_t {
  kCandidates,
  kTested,    // how many of the candidates the loop's condition has seen
  kAccepted,  // those that passed it
  kIndex,
  kDepth,
  kLastChanged,
  kSlotCount,
};

size_t counter(const Value& loop, Slot slot) { return static_cast<size_t>(loop.items()[slot].as_integer()); }
const Value& accepted(const Value& loop, size_t index) { return loop.items()[kAccepted].items()[index]; }

[[gnu::noinline]] Value make_loop(const Node& node, const Value& sequence, const Value& scope, int64_t depth) {
  Value loop = Value::container(Kind::kLoop);
  loop.contents().node = &node;
  loop.contents().context = scope;
  Vector<Value>& slots = loop.items();
  slots.resize(kSlotCount, Value::integer(0));
  slots[kCandidates] = iterate(sequence);
  slots[kAccepted] = node.children[2] != nullptr ? Value::container(Kind::kList) : slots[kCandidates];
  slots[kDepth] = Value::integer(depth);
  return loop;
}

}  // namespace

Interpreter::Flow Interpreter::run_loop(const Node& node, const Value& sequence, const Value& scope, int64_t depth,
                                        TextBuffer& out) {
  const Value loop = make_loop(node, sequence, scope, depth);
  const Value inner = scope_inside(scope);
  bool completed_a_turn = false;  // in Jinja, a turn left by `break` or `continue` does not prevent the `else`
  for (size_t index = 0; has_item(loop, index); ++index) {
    loop.items()[kIndex] = Value::count(index);
    inner.items().clear();
    define(inner, "loop", loop);
    assign(node[0], accepted(loop, index), inner);
    const Flow flow = execute(node[3], inner, out);
    if (flow == Flow::kBreak) break;
    completed_a_turn |= flow == Flow::kOnward;
  }
  if (completed_a_turn || node.children[4] == nullptr) return Flow::kOnward;
  return execute(node[4], scope_inside(scope), out);
}

// The condition runs as late as it can, because it may read a namespace that the body changes.
bool Interpreter::has_item(const Value& loop, size_t index) {
  const RenderBudget::Level level;
  const Node& node = *loop.contents().node;
  const Vector<Value>& candidates = loop.items()[kCandidates].items();
  Vector<Value>& passed = loop.items()[kAccepted].items();
  while (node.children[2] != nullptr && passed.size() <= index && counter(loop, kTested) < candidates.size()) {
    const Value candidate = candidates[counter(loop, kTested)];
    loop.items()[kTested] = Value::count(counter(loop, kTested) + 1);
    const Value scope = scope_inside(loop.contents().context);
    assign(node[0], candidate, scope);
    if (truthy(evaluate(node[2], scope))) passed.push_back(candidate);
  }
  return index < passed.size();
}

size_t Interpreter::loop_length(const Value& loop) {
  has_item(loop, std::numeric_limits<size_t>::max());
  return loop.items()[kAccepted].items().size();
}

Value Interpreter::loop_attribute(const Value& loop, std::string_view name) {
  const size_t index = counter(loop, kIndex);
  if (name == "index0") return Value::count(index);
  if (name == "index") return Value::count(index + 1);
  if (name == "first") return Value::boolean(index == 0);
  if (name == "last") return Value::boolean(!has_item(loop, index + 1));
  if (name == "length") return Value::count(loop_length(loop));
  if (name == "revindex") return Value::count(loop_length(loop) - index);
  if (name == "revindex0") return Value::count(loop_length(loop) - index - 1);
  if (name == "depth0") return Value::count(counter(loop, kDepth));
  if (name == "depth") return Value::count(counter(loop, kDepth) + 1);
  if (name == "previtem" && index > 0 && has_item(loop, index - 1)) return accepted(loop, index - 1);
  if (name == "nextitem" && has_item(loop, index + 1)) return accepted(loop, index + 1);
  if (name != "cycle" && name != "changed") return {};
  Value method = Value::container(Kind::kMethod, {Value::string(Text(name, false))});
  method.contents().context = loop;
  return method;
}

Value Interpreter::call_loop(const Value& loop, const CallArguments& arguments) {
  const RenderBudget::Level level;
  const Node& node = *loop.contents().node;
  if (!node.recursive) fail("only a loop marked 'recursive' can be called");
  TextBuffer out;
  run_loop(node, arguments.required(0, "iterable"), loop.contents().context, loop.items()[kDepth].as_integer() + 1,
           out);
  return Value::string(std::move(out));
}

Value Interpreter::call_loop_method(const Value& loop, std::string_view name, const CallArguments& arguments) {
  if (name == "cycle") {
    if (arguments.positional.empty()) fail("'cycle' needs something to cycle through");
    return arguments.positional[counter(loop, kIndex) % arguments.positional.size()];
  }
  const Value watched = Value::container(Kind::kTuple);
  watched.items() = arguments.positional;
  return Value::boolean(!equal(std::exchange(loop.items()[kLastChanged], watched), watched));
}

}  // namespace plimsoll::jinja

// A parsed template.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

namespace plimsoll::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

// Comments list the children; one with `?` may be null.
enum class Form : uint8_t {
  kString,
  kInteger,
  kFloat,
  kBool,
  kNone,
  kName,
  kList,
  kTuple,
  kDict,            // key, value, key, value...
  kAttribute,       // object
  kItem,            // object, key
  kSlice,           // object, start?, stop?, step?
  kCall,            // callee, arguments...
  kFilter,          // subject, arguments...
  kTest,            // subject, arguments...
  kKeyword,         // value; in a macro's parameters, default?
  kSpread,          // *value
  kSpreadKeywords,  // **value
  kNot,
  kSign,  // operand; `op` is kAdd or kSubtract
  kAnd,
  kOr,
  kChain,        // first, kOperand...: operators of one precedence, from left to right
  kComparison,   // first, kOperand...
  kOperand,      // value, with the `op` before it
  kConditional,  // then, condition, otherwise?
  kCapture,      // body, whose output is the value
  kMacro,        // kKeyword..., body

  // Statements. An expression that stands as a statement is printed.
  kBlock,
  kIf,    // condition, body, condition, body..., otherwise if the count is odd
  kFor,   // target, sequence, condition?, body, otherwise?
  kSet,   // target, value
  kWith,  // target, value, target, value..., body
  kBreak,
  kContinue,
};

struct Node {
  Form form = Form::kNone;
  Operator op = Operator::kAdd;
  bool recursive : 1 = false;     // a loop that may call itself
  bool uses_varargs : 1 = false;  // a macro takes further arguments only if it mentions these names
  bool uses_kwargs : 1 = false;
  uint32_t line = 0;
  int64_t integer = 0;
  double real = 0;
  std::string text;  // a literal, or a name
  std::vector<const Node*> children;

  const Node& operator[](size_t index) const { return *children[index]; }
};

struct Program {
  std::deque<Node> nodes;
  const Node* root = nullptr;
};

}  // namespace plimsoll::jinja

#include "text/jinja/expression_parser.h"

#include <array>
#include <charconv>
#include <utility>

#include "text/jinja/budget.h"
#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

struct Spelling {
  std::string_view word;
  Operator op;
  int precedence;
};

constexpr int kComparing = 0;
constexpr int kTightest = 4;
constexpr auto kOperators = std::to_array<Spelling>({
    {"==", Operator::kEqual, kComparing},
    {"!=", Operator::kNotEqual, kComparing},
    {"<", Operator::kLess, kComparing},
    {"<=", Operator::kLessOrEqual, kComparing},
    {">", Operator::kGreater, kComparing},
    {">=", Operator::kGreaterOrEqual, kComparing},
    {"in", Operator::kIn, kComparing},
    {"+", Operator::kAdd, 1},
    {"-", Operator::kSubtract, 1},
    {"~", Operator::kConcatenate, 2},
    {"*", Operator::kMultiply, 3},
    {"/", Operator::kDivide, 3},
    {"//", Operator::kFloorDivide, 3},
    {"%", Operator::kModulo, 3},
    {"**", Operator::kPower, kTightest},
});

int base_of(std::string_view digits) {
  switch (digits.size() < 2 ? 0 : to_lower(code_at(digits, 1))) {
    case 'x':
      return 16;
    case 'o':
      return 8;
    case 'b':
      return 2;
    default:
      return 10;
  }
}

}  // namespace

ExpressionParser::Level::Level(ExpressionParser& parser) : parser_(parser) {
  if (++parser_.depth_ > kMostSyntaxDepth) fail("blocks and brackets nest more than {} deep", kMostSyntaxDepth);
}

void ExpressionParser::advance() {
  lexing_ = true;
  current_ = next_ ? *std::move(next_) : lexer_.next();
  next_.reset();
  lexing_ = false;
}

bool ExpressionParser::next_is(std::string_view word) {
  if (!next_) next_ = lexer_.next();
  return next_->type != Type::kString && next_->text == word;
}

bool ExpressionParser::at(std::string_view word) const {
  return (at(Type::kName) || at(Type::kSymbol)) && current_.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!at(word)) return false;
  advance();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) fail_expecting("'" + std::string(word) + "'");
}

void ExpressionParser::expect(Type type, std::string_view description) {
  if (!at(type)) fail_expecting(description);
  advance();
}

void ExpressionParser::fail_expecting(std::string_view description) const {
  if (at(Type::kEnd)) fail("expected {}, but the template ends", description);
  fail("expected {}, found '{}'", description, excerpt(current_.text));
}

Node* ExpressionParser::make(Form form, std::initializer_list<const Node*> children) {
  if (program_.nodes.size() == kMostNodes) fail("it has more than {} parts", kMostNodes);
  Node& node = program_.nodes.emplace_back();
  node.form = form;
  node.line = current_.line;
  node.children = children;
  return &node;
}

Node* ExpressionParser::take_name(Form form, std::initializer_list<const Node*> children) {
  if (!at(Type::kName)) fail_expecting("a name");
  return take_text(form, children);
}

Node* ExpressionParser::take_text(Form form, std::initializer_list<const Node*> children) {
  Node* node = make(form, children);
  node->text = std::move(current_.text);
  advance();
  return node;
}

bool ExpressionParser::has_item(std::string_view close, bool first) {
  if (!first && !at(close) && !accept(",")) fail_expecting("',' or '" + std::string(close) + "'");
  return !accept(close);
}

Node* ExpressionParser::expressions(bool with_conditional) {
  const auto item = [&] { return with_conditional ? expression() : logical(Form::kOr); };
  Node* first = item();
  if (!at(",")) return first;
  Node* tuple = make(Form::kTuple, {first});
  while (accept(",") && !at(")") && !at(Type::kTagClose) && !at(Type::kPrintClose)) tuple->children.push_back(item());
  return tuple;
}

Node* ExpressionParser::expression() {
  const Level level(*this);
  Node* node = logical(Form::kOr);
  while (accept("if")) {
    node = make(Form::kConditional, {node, logical(Form::kOr)});
    node->children.push_back(accept("else") ? expression() : nullptr);
  }
  return node;
}

Node* ExpressionParser::logical(Form form) {
  const std::string_view word = form == Form::kOr ? "or" : "and";
  const auto operand = [&] { return form == Form::kOr ? logical(Form::kAnd) : negation(); };
  Node* first = operand();
  if (!at(word)) return first;
  Node* node = make(form, {first});
  while (accept(word)) node->children.push_back(operand());
  return node;
}

Node* ExpressionParser::negation() {
  if (!accept("not")) return operation(kComparing);
  const Level level(*this);
  return make(Form::kNot, {negation()});
}

std::optional<Operator> ExpressionParser::accept_operator(int precedence) {
  if (precedence == kComparing && at("not") && next_is("in")) {
    advance();
    advance();
    return Operator::kNotIn;
  }
  for (const Spelling& spelling : kOperators) {
    if (spelling.precedence == precedence && accept(spelling.word)) return spelling.op;
  }
  return std::nullopt;
}

Node* ExpressionParser::operation(int precedence) {
  if (precedence > kTightest) return unary(true);
  Node* first = operation(precedence + 1);
  Node* chain = nullptr;
  while (const std::optional<Operator> op = accept_operator(precedence)) {
    if (chain == nullptr) chain = make(precedence == kComparing ? Form::kComparison : Form::kChain, {first});
    Node* operand = make(Form::kOperand);
    operand->op = *op;
    operand->children = {operation(precedence + 1)};
    chain->children.push_back(operand);
  }
  return chain != nullptr ? chain : first;
}

Node* ExpressionParser::unary(bool with_filters) {
  Node* node = nullptr;
  if (at("-") || at("+")) {
    const Level level(*this);
    node = take_text(Form::kSign);
    node->op = node->text == "-" ? Operator::kSubtract : Operator::kAdd;
    node->children = {unary(false)};
  } else {
    node = postfixes(primary());
  }
  return with_filters ? filters_and_tests(node) : node;
}

Node* ExpressionParser::primary() {
  if (at(Type::kName)) return name_or_constant();
  if (at(Type::kInteger) || at(Type::kFloat)) return number();
  if (at(Type::kString)) {
    Node* node = take_text(Form::kString);
    for (; at(Type::kString); advance()) node->text += current_.text;
    return node;
  }
  if (accept("[")) return collection(Form::kList, "]");
  if (accept("{")) return collection(Form::kDict, "}");
  if (!accept("(")) fail_expecting("an expression");
  Node* node = at(")") ? make(Form::kTuple) : expressions();
  expect(")");
  return node;
}

Node* ExpressionParser::name_or_constant() {
  if (at("none") || at("None")) return take_text(Form::kNone);
  const bool is_true = at("true") || at("True");
  if (is_true || at("false") || at("False")) {
    Node* node = take_text(Form::kBool);
    node->integer = is_true ? 1 : 0;
    return node;
  }
  mentions_.varargs |= at("varargs");
  mentions_.kwargs |= at("kwargs");
  return take_text(Form::kName);
}

Node* ExpressionParser::number() {
  Node* node = make(at(Type::kFloat) ? Form::kFloat : Form::kInteger);
  const std::string_view digits = current_.text;
  const int base = base_of(digits);
  const std::from_chars_result result =
      at(Type::kFloat) ? std::from_chars(digits.begin(), digits.end(), node->real)
                       : std::from_chars(digits.begin() + (base == 10 ? 0 : 2), digits.end(), node->integer, base);
  if (result.ec != std::errc() || result.ptr != digits.end()) fail_expecting("a number that fits 64 bits");
  advance();
  return node;
}

Node* ExpressionParser::collection(Form form, std::string_view close) {
  Node* node = make(form);
  while (has_item(close, node->children.empty())) {
    node->children.push_back(expression());
    if (form != Form::kDict) continue;
    expect(":");
    node->children.push_back(expression());
  }
  return node;
}

Node* ExpressionParser::postfixes(Node* node) {
  while (true) {
    if (accept(".")) {
      node = at(Type::kInteger) ? make(Form::kItem, {node, number()}) : take_name(Form::kAttribute, {node});
    } else if (accept("[")) {
      node = subscript(node);
      expect("]");
    } else if (at("(")) {
      node = with_arguments(make(Form::kCall, {node}));
    } else {
      return node;
    }
  }
}

Node* ExpressionParser::subscript(const Node* object) {
  const Node* start = at(":") ? nullptr : expressions();
  if (!accept(":")) return make(Form::kItem, {object, start});
  const Node* stop = at(":") || at("]") ? nullptr : expression();
  const Node* step = accept(":") && !at("]") ? expression() : nullptr;
  return make(Form::kSlice, {object, start, stop, step});
}

Node* ExpressionParser::filters_and_tests(Node* node) {
  while (true) {
    if (accept("|")) {
      node = filter(node);
    } else if (accept("is")) {
      node = accept("not") ? make(Form::kNot, {test(node)}) : test(node);
    } else if (at("(")) {
      node = with_arguments(make(Form::kCall, {node}));
    } else {
      return node;
    }
  }
}

Node* ExpressionParser::filter(const Node* subject) {
  Node* node = take_name(Form::kFilter, {subject});
  return at("(") ? with_arguments(node) : node;
}

Node* ExpressionParser::test(const Node* subject) {
  Node* node = take_name(Form::kTest, {subject});
  if (at("(")) return with_arguments(node);
  const bool at_name = at(Type::kName) && !at("else") && !at("or") && !at("and");
  if (at_name || at(Type::kString) || at(Type::kInteger) || at(Type::kFloat) || at("[") || at("{")) {
    node->children.push_back(postfixes(primary()));
  }
  return node;
}

Node* ExpressionParser::with_arguments(Node* call) {
  expect("(");
  while (has_item(")", call->children.size() == 1)) {
    if (accept("*")) {
      call->children.push_back(make(Form::kSpread, {expression()}));
    } else if (accept("**")) {
      call->children.push_back(make(Form::kSpreadKeywords, {expression()}));
    } else if (at(Type::kName) && next_is("=")) {
      Node* keyword = take_name(Form::kKeyword);
      advance();
      keyword->children = {expression()};
      call->children.push_back(keyword);
    } else {
      call->children.push_back(expression());
    }
  }
  return call;
}

}  // namespace plimsoll::jinja

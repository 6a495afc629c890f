#include "text/jinja/parser.h"

#include <algorithm>
#include <utility>

#include "text/jinja/budget.h"
#include "text/jinja/expression_parser.h"

namespace plimsoll::jinja {
namespace {

class StatementParser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  const Node* whole_template() {
    advance();
    return statements({});
  }

 private:
  using Words = std::initializer_list<std::string_view>;

  // Stops at the word of a tag among `ends`, the last of which closes the block; with none, at the end of the source.
  Node* statements(Words ends) {
    const Level level(*this);
    Node* block = make(Form::kBlock);
    while (!at(Type::kEnd)) {
      if (at(Type::kText)) {
        block->children.push_back(take_text(Form::kString));
        continue;
      }
      const bool is_print = at(Type::kPrintOpen);
      advance();
      if (!is_print && std::ranges::any_of(ends, [&](std::string_view end) { return at(end); })) return block;
      block->children.push_back(is_print ? expressions() : tag());
      expect(is_print ? Type::kPrintClose : Type::kTagClose, is_print ? "'}}'" : "'%}'");
    }
    if (ends.size() > 0) expect(*std::rbegin(ends));
    return block;
  }

  Node* body_until(Words ends) {
    accept(":");
    expect(Type::kTagClose, "'%}'");
    return statements(ends);
  }

  Node* body(std::string_view end) {
    Node* block = body_until({end});
    advance();
    return block;
  }

  // A body that runs as an expression, so that no `break` can leave it.
  Node* closed_body(std::string_view end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Node* block = body(end);
    in_loop_ = was_in_loop;
    return block;
  }

  Node* tag() {
    if (accept("if")) return if_tag();
    if (accept("for")) return for_tag();
    if (accept("set")) return set_tag();
    if (accept("with")) return with_tag();
    if (accept("macro")) return macro_tag();
    if (accept("call")) return call_tag();
    if (accept("filter")) return filtered_capture(true, "endfilter");
    if (accept("generation")) return make(Form::kWith, {body("endgeneration")});
    if (!at("break") && !at("continue")) fail_expecting("a tag that is known and belongs here");
    if (!in_loop_) fail("'break' and 'continue' belong in a loop");
    return take_text(at("break") ? Form::kBreak : Form::kContinue);
  }

  Node* if_tag() {
    Node* node = make(Form::kIf);
    do {
      node->children.push_back(expressions());
      node->children.push_back(body_until({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) node->children.push_back(body_until({"endif"}));
    advance();
    return node;
  }

  Node* for_tag() {
    Node* node = make(Form::kFor);
    const Node* target = targets();
    expect("in");
    const Node* sequence = expressions(false);
    const Node* condition = accept("if") ? expression() : nullptr;
    node->recursive = accept("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    const Node* each = body_until({"else", "endfor"});
    in_loop_ = was_in_loop && !node->recursive;
    const Node* otherwise = accept("else") ? body_until({"endfor"}) : nullptr;
    in_loop_ = was_in_loop;
    advance();
    node->children = {target, sequence, condition, each, otherwise};
    return node;
  }

  Node* set_tag() {
    Node* node = make(Form::kSet);
    const Node* target = targets();
    node->children = {target, accept("=") ? expressions() : filtered_capture(accept("|"), "endset")};
    return node;
  }

  Node* with_tag() {
    Node* node = make(Form::kWith);
    while (!at(Type::kTagClose)) {
      if (!node->children.empty()) expect(",");
      node->children.push_back(targets());
      expect("=");
      node->children.push_back(expression());
    }
    node->children.push_back(body("endwith"));
    return node;
  }

  Node* filtered_capture(bool has_filter, std::string_view end) {
    Node* capture = make(Form::kCapture);
    Node* node = capture;
    for (; has_filter; has_filter = accept("|")) node = filter(node);
    capture->children = {closed_body(end)};
    return node;
  }

  Node* macro_tag() {
    const Node* name = take_name(Form::kName);
    Node* macro = make(Form::kMacro);
    macro->text = name->text;
    parameters(*macro);
    macro_body(*macro, "endmacro");
    return make(Form::kSet, {name, macro});
  }

  // The body becomes a macro, passed as the argument `caller`.
  Node* call_tag() {
    Node* caller = make(Form::kMacro);
    caller->text = "caller";
    if (at("(")) parameters(*caller);
    Node* call = expression();
    if (call->form != Form::kCall) fail("'call' needs a macro and its arguments");
    macro_body(*caller, "endcall");
    Node* keyword = make(Form::kKeyword, {caller});
    keyword->text = caller->text;
    call->children.push_back(keyword);
    return call;
  }

  void parameters(Node& macro) {
    expect("(");
    while (has_item(")", macro.children.empty())) {
      Node* parameter = take_name(Form::kKeyword);
      parameter->children = {accept("=") ? expression() : nullptr};
      macro.children.push_back(parameter);
    }
  }

  void macro_body(Node& macro, std::string_view end) {
    const Mentions outer = std::exchange(mentions(), {});
    macro.children.push_back(closed_body(end));
    macro.uses_varargs = mentions().varargs;
    macro.uses_kwargs = mentions().kwargs;
    mentions().varargs |= outer.varargs;
    mentions().kwargs |= outer.kwargs;
  }

  Node* targets() {
    const Level level(*this);
    Node* first = target();
    if (!at(",")) return first;
    Node* tuple = make(Form::kTuple, {first});
    while (accept(",") && !at("in") && !at("=") && !at(")")) tuple->children.push_back(target());
    return tuple;
  }

  Node* target() {
    if (accept("(")) {
      Node* inner = targets();
      expect(")");
      return inner;
    }
    Node* name = take_name(Form::kName);
    return accept(".") ? take_name(Form::kAttribute, {name}) : name;
  }

  bool in_loop_ = false;
};

}  // namespace

Status parse(std::string_view source, Program& program) {
  if (source.size() > kMostSourceBytes) {
    return bad_model("the chat template has {} bytes, and the limit is {}", source.size(), kMostSourceBytes);
  }
  StatementParser parser(source, program);
  try {
    program.root = parser.whole_template();
  } catch (const TemplateError& failure) {
    return bad_model("chat template, line {}: {}", parser.line(), failure.error.message);
  }
  return {};
}

Bytes heap_bytes(const Program& program) {
  constexpr size_t kDequeBytesPerNode = 16;
  Bytes total = KiB(8);
  for (const Node& node : program.nodes) {
    total += Bytes(sizeof(Node) + kDequeBytesPerNode);
    if (node.text.capacity() > std::string().capacity())
      total += Bytes(RenderBudget::with_overhead(node.text.capacity()));
    if (!node.children.empty()) total += Bytes(RenderBudget::with_overhead(node.children.capacity() * sizeof(void*)));
  }
  return total;
}

}  // namespace plimsoll::jinja

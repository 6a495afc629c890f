// Jinja's expression grammar, and the cursor that the statement parser shares with it.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace plimsoll::jinja {

class ExpressionParser {
 public:
  ExpressionParser(std::string_view source, Program& program) : lexer_(source), program_(program) {}

  // The line of the last thing read, for errors.
  uint32_t line() const { return lexing_ ? lexer_.line() : current_.line; }

 protected:
  using Type = Lexeme::Type;

  // One level of nesting in the source.
  class Level {
   public:
    explicit Level(ExpressionParser& parser);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --parser_.depth_; }

   private:
    ExpressionParser& parser_;
  };

  struct Mentions {
    bool varargs = false;
    bool kwargs = false;
  };

  void advance();
  bool at(Type type) const { return current_.type == type; }
  bool at(std::string_view word) const;  // a name or a symbol
  bool accept(std::string_view word);
  void expect(std::string_view word);
  void expect(Type type, std::string_view description);
  [[noreturn]] void fail_expecting(std::string_view description) const;
  Node* make(Form form, std::initializer_list<const Node*> children = {});
  // A node whose text is the name or the literal at the cursor.
  Node* take_name(Form form, std::initializer_list<const Node*> children = {});
  Node* take_text(Form form, std::initializer_list<const Node*> children = {});

  Node* expression();
  // One expression, or a tuple without brackets.
  Node* expressions(bool with_conditional = true);
  Node* filter(const Node* subject);
  // Steps through `a, b,` up to `close`; `first` says that no item has been read.
  bool has_item(std::string_view close, bool first);

  Mentions& mentions() { return mentions_; }

 private:
  bool next_is(std::string_view word);
  Node* logical(Form form);
  Node* negation();
  std::optional<Operator> accept_operator(int precedence);
  Node* operation(int precedence);
  Node* unary(bool with_filters);
  Node* primary();
  Node* name_or_constant();
  Node* number();
  Node* collection(Form form, std::string_view close);
  Node* postfixes(Node* node);
  Node* subscript(const Node* object);
  Node* filters_and_tests(Node* node);
  Node* test(const Node* subject);
  Node* with_arguments(Node* call);

  Lexer lexer_;
  Program& program_;
  Lexeme current_;
  std::optional<Lexeme> next_;
  Mentions mentions_;
  uint32_t depth_ = 0;
  bool lexing_ = false;
};

}  // namespace plimsoll::jinja

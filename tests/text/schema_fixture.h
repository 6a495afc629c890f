// Compiles a schema by itself, and reads and writes text with its grammar.
#pragma once

#include <memory>
#include <random>
#include <string>

#include "text/grammar/matcher.h"
#include "text/grammar/schema_compiler.h"

namespace plimsoll {

inline Result<Grammar> compile(const Json& schema, SchemaCompiler::Use use = SchemaCompiler::Use::kAnswer) {
  GrammarBuilder builder;
  const JsonRules rules(builder);
  SchemaCompiler compiler(rules, schema, use);
  const StateId start = builder.call(compiler.rule(kAnyType), kEndState);
  if (const Status status = compiler.status(); !status.ok()) return status.error();
  return std::move(builder).finish(start);
}

inline bool takes(const Grammar& grammar, std::string_view text) {
  const auto matcher = std::make_unique<Matcher>(grammar);
  for (size_t i = 0; i < text.size(); ++i) {
    if (!matcher->advance(text.substr(i, 1))) return false;
  }
  return matcher->allows_end();
}

struct Walk {
  std::string text;
  bool is_whole = false;
  bool is_stuck = false;  // nothing may follow, not even the end
};

// Takes random allowed bytes. It favours those that end something, and more so once the text is long.
inline Walk random_walk(const Grammar& grammar, std::mt19937& random, size_t most_bytes) {
  constexpr std::string_view kFavoured = "\"\"\"]},,,\\u.-dD8abc01@";
  const auto matcher = std::make_unique<Matcher>(grammar);
  Walk walk;
  const auto take = [&](char byte) {
    if (!matcher->advance(std::string_view(&byte, 1))) return false;
    walk.text += byte;
    return true;
  };
  while (walk.text.size() < most_bytes) {
    if (random() % 4 == 0 && matcher->allows_end()) return {walk.text, true};
    if (walk.text.size() > most_bytes / 4 && std::ranges::any_of(std::string_view("}]\""), take)) continue;
    if (take(kFavoured[random() % kFavoured.size()]) || take(kFavoured[random() % kFavoured.size()])) continue;
    // An odd stride visits every byte.
    const uint32_t first = random();
    const uint32_t stride = random() | 1;
    uint32_t tried = 0;
    while (tried < 256 && !take(static_cast<char>(first + tried * stride))) ++tried;
    if (tried == 256) return {walk.text, matcher->allows_end(), !matcher->allows_end()};
  }
  return walk;
}

}  // namespace plimsoll

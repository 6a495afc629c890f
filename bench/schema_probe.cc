// Answers tools/schema_coverage.py: what a response schema's grammar takes, and what it writes at random.
//
// Each line of input is {"schema": TEXT, "texts": [TEXT...], "walks": COUNT}. Each line of output is {"error": MESSAGE}
// or {"takes": [BOOL...], "written": [TEXT...], "dead_ends": [TEXT...]}.
#include <iostream>

#include "text/chat/json_text.h"
#include "text/schema_fixture.h"

namespace plimsoll {
namespace {

constexpr size_t kMostWalkBytes = 4000;

Json probe(const Json& request) {
  const Result<Json> schema = parse_json_text(text_of(request["schema"]), "the schema");
  const Result<Grammar> grammar = schema.ok() ? compile(*schema) : schema.error();
  if (!grammar.ok()) return {{"error", grammar.error().message}};
  if (grammar->start == kDeadState) return {{"error", "no value fits the schema"}};
  Json answer = {{"takes", Json::array()}, {"written", Json::array()}, {"dead_ends", Json::array()}};
  for (const Json& text : request["texts"]) answer["takes"].push_back(takes(*grammar, text_of(text)));
  std::mt19937 random(1);
  for (int i = 0; i < request["walks"]; ++i) {
    const Walk walk = random_walk(*grammar, random, kMostWalkBytes);
    if (walk.is_whole || walk.is_stuck) answer[walk.is_whole ? "written" : "dead_ends"].push_back(walk.text);
  }
  return answer;
}

}  // namespace
}  // namespace plimsoll

int main() {
  using plimsoll::Json;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << plimsoll::probe(Json::parse(line)).dump(-1, ' ', false, Json::error_handler_t::replace) << '\n'
              << std::flush;
  }
}

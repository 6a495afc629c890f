#include <fmt/ranges.h>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/prompt.h"
#include "cli/terminal.h"
#include "plimsoll/hub.h"

namespace plimsoll::cli {

Status tokenize_command(const Arguments& arguments) {
  TRY_ASSIGN(const std::string text, read_text(arguments.prompt_file.value_or("-")));
  TRY_ASSIGN(const Vocabulary vocabulary, open_vocabulary_headers(arguments.model, {}, {.warn = warn}));
  TRY_ASSIGN(const std::vector<Token> tokens, vocabulary.tokenize(text));
  if (arguments.json) {
    print_object([&](JsonWriter& json) { json.list_of("tokens", tokens); });
  } else {
    fmt::print("{}\n", fmt::join(tokens, " "));
  }
  return {};
}

}  // namespace plimsoll::cli

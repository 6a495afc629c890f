#include <fmt/ranges.h>

#include "base/errors.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/prompt.h"
#include "cli/terminal.h"
#include "engine/model_parts.h"
#include "hub/remote.h"
#include "plimsoll/hub.h"

namespace plimsoll::cli {
namespace {

Result<Vocabulary> open_vocabulary_named(const std::string& name) {
  if (!is_hub_name(name)) return Vocabulary::open(name);
  TRY_ASSIGN(const ModelLocation location, locate_headers(name, {.warn = warn}));
  return open_vocabulary(location.source, location.path);
}

}  // namespace

Status tokenize_command(const Arguments& arguments) {
  TRY_ASSIGN(const std::string text, read_text(arguments.prompt_file.value_or("-")));
  TRY_ASSIGN(const Vocabulary vocabulary, open_vocabulary_named(arguments.model));
  TRY_ASSIGN(const std::vector<Token> tokens, vocabulary.tokenize(text));
  if (arguments.json) {
    print_object([&](JsonWriter& json) { json.list_of("tokens", tokens); });
  } else {
    fmt::print("{}\n", fmt::join(tokens, " "));
  }
  return {};
}

}  // namespace plimsoll::cli

// A tokenizer's JSON file, with its vocabulary and merges in compact lists.
#pragma once

#include <string>
#include <vector>

#include "formats/metadata.h"
#include "plimsoll/bytes.h"
#include "plimsoll/chat.h"

namespace plimsoll::tokenizing {

struct JsonFile {
  StringList spellings;    // the keys of model.vocab, in the file's order
  std::vector<Token> ids;  // their values
  StringList merges;       // model.merges, each as "left right"
  Metadata settings;       // every other value, under its path: "added_tokens.0.id"

  // What the members but `merges` hold, and what reading took besides.
  Bytes heap_bytes;
  Bytes reading_heap_bytes;
};

Result<JsonFile> read_json_file(const Source& source, const std::string& path);

}  // namespace plimsoll::tokenizing

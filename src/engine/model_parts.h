#pragma once

#include "formats/catalogue.h"
#include "model/spec.h"
#include "plimsoll/model.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace plimsoll {

class ModelFiles;
std::shared_ptr<ModelFiles> watch_files(const Catalogue& catalogue);

struct Vocabulary::Parts {
  Tokenizer tokenizer;
  Result<ChatTemplate> chat_template;  // a missing or broken one matters only to those who chat
};

struct Model::Parts {
  Catalogue catalogue;
  ModelSpec spec;
  Vocabulary vocabulary;
  std::shared_ptr<ModelFiles> files = watch_files(catalogue);
};

Error only_embeds();

// Vocabulary::open() and Model::open() on any source of headers.
Result<Vocabulary> open_vocabulary(std::shared_ptr<const Source> source, const std::string& path,
                                   const OpenOptions& options = {});
Result<Model> open_model(std::shared_ptr<const Source> source, const std::string& path,
                         const OpenOptions& options = {});

}  // namespace plimsoll

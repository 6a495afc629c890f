#include "formats/sentence_modules.h"

#include <simdjson.h>

#include "base/errors.h"
#include "formats/paths.h"

namespace plimsoll {

Result<bool> lists_pooling(const Source& source, const std::string& folder) {
  constexpr uint64_t kMostBytes = 4096;
  const std::string path = join_path(folder, kModulesName);
  TRY_ASSIGN(const std::string text, read_text_file(source, path, kMostBytes));
  simdjson::dom::parser parser;
  simdjson::dom::array modules;
  if (parser.parse(text).get(modules) != simdjson::SUCCESS) return bad_model("{}: is not a JSON list", path);
  bool pools = false;
  for (const simdjson::dom::element module : modules) {
    std::string_view type, place;
    if (module["type"].get(type) != simdjson::SUCCESS || module["path"].get(place) != simdjson::SUCCESS)
      return bad_model("{}: a module lacks its type or its path", path);
    if (type.ends_with(".Pooling") && place == parent_path(kPoolingConfigName)) {
      pools = true;
    } else if (!type.ends_with(".Normalize") && !(type.ends_with(".Transformer") && place.empty())) {
      return bad_model("{}: the module {:?} in {:?} is not supported; take a model that only pools and normalises",
                       path, type.substr(0, 80), place.substr(0, 80));
    }
  }
  return pools;
}

}  // namespace plimsoll

// What sentence-transformers keeps beside a checkpoint to make it an embedding model.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "formats/catalogue.h"

namespace plimsoll {

inline constexpr std::string_view kModulesName = "modules.json";
inline constexpr std::string_view kSentenceConfigName = "sentence_bert_config.json";
inline constexpr std::string_view kPoolingConfigName = "1_Pooling/config.json";
inline constexpr std::array kSentenceFiles{kModulesName, kSentenceConfigName, kPoolingConfigName};

// Refuses a folder whose modules.json lists a step other than pooling and normalising. True if it lists pooling.
Result<bool> lists_pooling(const Source& source, const std::string& folder);

}  // namespace plimsoll

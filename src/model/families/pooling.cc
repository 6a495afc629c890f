#include "model/families/pooling.h"

#include <algorithm>
#include <array>

namespace plimsoll::modeling {
namespace {

struct Mode {
  TextPooling pooling;
  std::string_view word, flag;  // as newer and older versions of sentence-transformers write it
};

// GGUF numbers them in this order, from 1.
constexpr auto kModes = std::to_array<Mode>({{TextPooling::kMean, "mean", "pooling_mode_mean_tokens"},
                                             {TextPooling::kFirst, "cls", "pooling_mode_cls_token"},
                                             {TextPooling::kLast, "lasttoken", "pooling_mode_lasttoken"}});

std::optional<TextPooling> pooling_of_folder(Settings& settings) {
  const std::vector<std::string_view> keys = settings.members("pooling");
  if (keys.empty()) return {};
  std::vector<std::string_view> asked;
  for (const std::string_view key : keys) {
    const std::string name = "pooling." + std::string(key);
    if (key == "pooling_mode") asked.push_back(settings.text_or({"", name}, ""));
    if (key.starts_with("pooling_mode_") && settings.flag_or({"", name}, false)) asked.push_back(key);
  }
  for (const Mode& mode : kModes) {
    if (asked.size() == 1 && (asked[0] == mode.word || asked[0] == mode.flag)) return mode.pooling;
  }
  settings.refuse("1_Pooling/config.json must ask for one of the mean, the first token and the last token");
  return {};
}

}  // namespace

void read_pooling(Settings& settings, const Family& family, ModelSpec& model) {
  const uint32_t code = settings.count_or({"pooling_type", ""}, kModes.size(), 0);
  model.pooling = code > 0 ? kModes[code - 1].pooling : pooling_of_folder(settings);
  model.bidirectional = family.bidirectional;
  if (model.bidirectional && !model.pooling) model.pooling = TextPooling::kMean;  // as in sentence-transformers
  model.max_context =
      std::min(model.max_context, settings.count_or({"", "sentence.max_seq_length"}, kMostContext, kMostContext));
  if (settings.flag_or({"", "sentence.do_lower_case"}, false))
    settings.refuse("sentence_bert_config.json sets do_lower_case, which is supported only in the tokenizer's files");
}

}  // namespace plimsoll::modeling

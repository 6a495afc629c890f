#include <algorithm>
#include <map>
#include <set>

#include "engine/model_parts.h"
#include "model/inventory.h"
#include "text/chat/template_habits.h"
#include "text/infill.h"

namespace plimsoll {
namespace {

void count_weights(const ModelSpec& spec, ModelDetails& details) {
  std::map<std::string_view, Bytes> by_type;
  const auto add = [&](const StoredMatrix& matrix) {
    details.parameters += uint64_t{matrix.rows} * matrix.columns;
    details.weights += matrix.size();
    by_type[info(matrix.type).name] += matrix.size();
  };
  std::set<decltype(spec.embedding.identity())> seen;  // a tied head and a looped layer are listed again
  const ResidentList resident = resident_list(spec, true);
  for (const auto* list : {&resident.matrices, &resident.vectors}) {
    for (const StoredMatrix& matrix : *list) {
      if (matrix.present() && seen.insert(matrix.identity()).second) add(matrix);
    }
  }
  const ExpertSet experts = expert_set(spec);
  details.experts_used = experts.used_per_token;
  for (const std::span<const StoredMlp> layer : experts.layers) {
    details.experts = std::max(details.experts, static_cast<uint32_t>(layer.size()));
    for (const StoredMlp& expert : layer) std::ranges::for_each(std::array{expert.gate, expert.up, expert.down}, add);
  }
  details.weight_type = std::ranges::max_element(by_type, {}, [](const auto& type) { return type.second; })->first;
  for (const Sublayer& sublayer : spec.trunk) {
    if (const NgramTable* table = sublayer.block.needs().ngrams) std::ranges::for_each(table->parts, add);
  }
}

}  // namespace

ModelDetails Model::details() const {
  const ModelSpec& spec = parts_->spec;
  const Vocabulary::Parts& text = vocabulary().parts();
  const Container container = parts_->catalogue.container;
  ModelDetails details{.family = spec.family,
                       .format = container == Container::kGguf      ? "gguf"
                                 : container == Container::kColibri ? "colibri"
                                                                    : "safetensors",
                       .layers = spec.layers,
                       .width = spec.width,
                       .context = spec.max_context,
                       .embeds = spec.pooling.has_value(),
                       .chats = text.chat_template.ok(),
                       .infills = !spec.pooling && can_infill(text.tokenizer)};
  if (details.chats) {
    const TemplateHabits& habits = text.chat_template->habits();
    details.calls_tools = habits.lists_tools;
    details.thinks = habits.reasoning != nullptr || habits.channels != nullptr;
  }
  count_weights(spec, details);
  return details;
}

}  // namespace plimsoll

#include "model/spec.h"

#include <algorithm>
#include <iterator>

#include "formats/mlx.h"
#include "model/families/family.h"
#include "model/families/pooling.h"
#include "model/families/unsupported.h"
#include "model/reader/heads.h"

namespace plimsoll {
namespace modeling {
namespace {

// These keep packed integers and scales under names of their own, so "tensor missing" would hide the cause.
void refuse_quantized_checkpoint(Settings& settings, const Family& family) {
  if (settings.members("quantization_config").empty()) return;
  const std::string_view method = settings.text_or({"", "quantization_config.quant_method"}, "unnamed");
  if (!method.empty() && method == family.quantization) return;
  settings.refuse(
      "quantization_config in config.json says that the weights are in {} quantization, which is not supported; use "
      "the unquantized model, or a GGUF or MLX folder of it",
      printable(method));
}

// Within its window a sliding layer is a full one, so the window is the longest context that comes out right.
uint32_t read_window(Settings& settings, const Family& family) {
  if (family.reads_windows) return kMostContext;
  if (!settings.is_gguf() && !settings.flag_or({"", "use_sliding_window"}, family.slides_by_default)) {
    return kMostContext;
  }
  const StringList kinds = settings.strings({"", "layer_types"});
  bool slides = kinds.size() == 0;
  for (size_t i = 0; i < kinds.size(); ++i) slides = slides || kinds[i] != "full_attention";
  const uint32_t window = settings.count_or({"attention.sliding_window", "sliding_window"}, kMostContext, 0);
  return slides && window > 0 ? window : kMostContext;
}

std::vector<Rope> read_ropes(Settings& settings, Tensors& tensors, const Family& family, uint32_t width) {
  if (family.read_ropes != nullptr) return family.read_ropes(settings, tensors, width);
  const RopeOptions& options = family.rope;
  const uint32_t size =
      options.read_size != nullptr ? options.read_size(settings, width) : read_head_size(settings, width);
  return {read_rope(settings, tensors, options, size)};
}

void read_embedding_and_head(Settings& settings, Tensors& tensors, const Family& family, ModelSpec& model) {
  const std::string head = tensors.head_name();
  const bool tied = model.pooling || settings.flag_or({"", "tie_word_embeddings"}, !tensors.has(head));
  if (model.pooling) tensors.skip(head);
  std::string embedding = tensors.in_trunk({"token_embd.weight", "embed_tokens.weight"});
  if (embedding == "embed_tokens.weight" && tensors.has("embed.weight")) embedding = "embed.weight";
  // Of two tied tensors, safetensors keeps either.
  if (tied && !tensors.has(embedding) && tensors.has(head)) embedding = head;
  constexpr Name kVocabulary{"", "vocab_size"};
  model.vocabulary = settings.has(kVocabulary) ? settings.count(kVocabulary, kMostVocabulary)
                                               : tensors.rows_of(embedding, kMostVocabulary);
  model.embedding = tensors.matrix(embedding, model.vocabulary, model.width);
  if (family.read_streams != nullptr) {
    family.read_streams(settings, tensors, model);
  } else {
    model.readout = PlainResidual{read_final_norm(tensors, model.width)};
  }
  if (!tied) model.head = tensors.matrix(head, model.vocabulary, model.width);
}

// The trunk runs without this layer, so what is wrong with it is only kept as the reason why there is none. A copy of
// the embedding or the head in it is left alone, and so is its indexer: it attends densely.
void read_draft(const Catalogue& catalogue, const Catalogue& holder, const Family& family, ModelSpec& model) {
  if (has_state(model) && family.read_draft == nullptr) {
    model.why_no_draft = "this family's MTP layer is not supported";
    return;
  }
  Settings settings(catalogue, family.gguf_name, family.defaults, family.setting_spellings);
  Tensors tensors(holder, settings, family.norms, family.tensor_spellings);
  const Layer layer{settings, tensors, model.layers, model.width};
  DraftSpec draft =
      family.read_draft != nullptr ? family.read_draft(layer) : draft_around(layer, family.read_layer(layer));
  if (settings.status().ok()) {
    model.draft = std::move(draft);
  } else {
    model.why_no_draft = "the MTP weights are missing or incomplete: " + settings.status().error().message;
  }
}

Result<ModelSpec> read_model(const Catalogue& catalogue, const Family& family) {
  Settings settings(catalogue, family.gguf_name, family.defaults, family.setting_spellings);
  Tensors tensors(catalogue, settings, family.norms, family.tensor_spellings);
  if (is_mlx_quantized(catalogue)) {
    if (!family.has_mlx)
      settings.refuse("MLX folders of {} are not supported; use the unquantized model", family.model_type);
    TRY(check_mlx_modes(catalogue));
  } else if (catalogue.container != Container::kColibri) {  // its converter keeps the checkpoint's config.json
    refuse_quantized_checkpoint(settings, family);
  }

  ModelSpec model{.family = std::string(family.gguf_name)};
  model.width = settings.count({"embedding_length", "hidden_size"}, kMostWidth);
  model.norm_epsilon = static_cast<float>(settings.positive(family.epsilon));
  model.max_context = std::min(read_rope_context(settings), read_window(settings, family));
  read_pooling(settings, family, model);
  model.ropes = read_ropes(settings, tensors, family, model.width);
  model.arithmetic_version = has_yarn_attn_factor(settings) ? 1 : 0;
  if (family.read_scales != nullptr) family.read_scales(settings, model);
  read_embedding_and_head(settings, tensors, family, model);

  // GGUF's count includes the draft layers.
  const uint32_t stated = settings.count(kLayers, kMostLayers);
  uint32_t drafts = settings.count_or({"nextn_predict_layers", "num_nextn_predict_layers"},
                                      settings.is_gguf() ? stated - 1 : kMostLayers, 0);
  if (family.may_lack_drafts && settings.is_gguf() &&
      !tensors.has(Layer{settings, tensors, stated - drafts}.weight({"nextn.eh_proj", ""}))) {
    drafts = 0;
  }
  const uint32_t layers = model.layers = settings.is_gguf() ? stated - drafts : stated;
  for (uint32_t index = 0; index < layers && settings.status().ok(); ++index) {
    std::ranges::move(family.read_layer({settings, tensors, index, model.width}), std::back_inserter(model.trunk));
  }
  TRY(settings.status());
  if (family.read_rest != nullptr) family.read_rest(settings, tensors, model);
  for (uint32_t index = layers; index < layers + drafts; ++index)
    tensors.skip(Layer{settings, tensors, index}.path(""));
  refuse_unread_settings(catalogue, settings, family, model);
  tensors.refuse_unused();
  TRY(settings.status());
  const auto is_of_draft = [](const TensorInfo& tensor) { return tensor.name.starts_with("mtp."); };
  if (!model.pooling && (drafts > 0 || std::ranges::any_of(catalogue.tensors, is_of_draft))) {
    read_draft(catalogue, catalogue, family, model);
  } else {
    model.why_no_draft = "the model has no MTP layer";
  }
  return model;
}

}  // namespace
}  // namespace modeling

Result<ModelSpec> describe_model(const Catalogue& catalogue) {
  if (catalogue.tensors.empty()) return bad_model("{}: it holds no tensors, so it cannot be run", catalogue.path);
  TRY(modeling::refuse_accessory(catalogue));
  TRY_ASSIGN(const modeling::Family* family, modeling::find_family(catalogue));
  return modeling::read_model(catalogue, *family);
}

// The model's own settings are used, so that no tensor of another shape gets through.
void describe_draft(const Catalogue& catalogue, const Catalogue& draft_file, ModelSpec& model) {
  const Result<const modeling::Family*> family = modeling::find_family(draft_file);
  if (family.ok() && (*family)->gguf_name == model.family)
    return modeling::read_draft(catalogue, draft_file, **family, model);
  model.why_no_draft = draft_file.path + " is of another family";
}

}  // namespace plimsoll

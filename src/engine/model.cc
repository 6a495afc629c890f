#include "plimsoll/model.h"

#include "base/errors.h"
#include "base/mapping.h"
#include "engine/default_sampling.h"
#include "engine/model_parts.h"
#include "engine/sampler.h"
#include "kernels/instruction_set.h"
#include "plan/gpu_plan.h"
#include "plan/planner.h"
#include "plimsoll/cluster.h"
#include "plimsoll/settings.h"
#include "text/builtin_templates.h"
#include "text/infill.h"

namespace plimsoll {
namespace {

// llama.cpp adds the BOS of a GGUF itself, so publishers take it out of the template. transformers adds none.
ChatTemplate::SpecialTokens special_tokens(const Catalogue& catalogue, const Tokenizer& tokenizer) {
  const auto spelling = [&](std::optional<Token> token) { return token ? tokenizer.spelling(*token) : std::string(); };
  return {spelling(tokenizer.bos()), spelling(tokenizer.eos()),
          catalogue.container == Container::kGguf && tokenizer.adds_bos()};
}

Result<ChatTemplate> own_chat_template(const Catalogue& catalogue, const Tokenizer& tokenizer) {
  TRY_ASSIGN(const std::optional<std::string> found, ChatTemplate::find_source(catalogue));
  const std::optional<std::string_view> source = found ? *found : builtin_template(catalogue, tokenizer);
  if (source) return ChatTemplate::parse(*source, special_tokens(catalogue, tokenizer));
  return bad_usage("{} has no chat template; give one with {}, or use {} to continue plain text", catalogue.path,
                   name_of(Setting::kChatTemplate), name_of(Setting::kRawPrompt));
}

Result<Vocabulary> load_vocabulary(const Catalogue& catalogue, const OpenOptions& options, bool embeds = false) {
  TRY_ASSIGN(Tokenizer tokenizer, Tokenizer::load(catalogue));
  if (embeds) return Vocabulary(std::make_shared<Vocabulary::Parts>(std::move(tokenizer), only_embeds()));
  Result<ChatTemplate> chat_template =
      options.chat_template ? ChatTemplate::read(*options.chat_template, special_tokens(catalogue, tokenizer))
                            : own_chat_template(catalogue, tokenizer);
  if (options.chat_template) TRY(chat_template);
  if (chat_template.ok()) chat_template->habits();
  return Vocabulary(std::make_shared<Vocabulary::Parts>(std::move(tokenizer), std::move(chat_template)));
}

// Whatever is wrong with that file, the model runs without it. On the hub it would not be downloaded.
void add_draft_beside(Catalogue& catalogue, ModelSpec& spec) {
  const std::optional<std::string> path =
      spec.draft || spec.pooling || catalogue.source != local_files() ? std::nullopt : find_draft_beside(catalogue);
  if (!path) return;
  const Result<Catalogue> file = read_draft_beside(catalogue, *path);
  if (!file.ok()) {
    spec.why_no_draft = "its MTP layer cannot be read: " + file.error().message;
    return;
  }
  catalogue.reading_bytes += file->heap_bytes();
  describe_draft(catalogue, *file, spec);
  if (spec.draft) catalogue.draft_files.assign(file->files.begin() + std::ssize(catalogue.files), file->files.end());
}

TextCost text_cost(const Model& model) {
  const Vocabulary::Parts& text = model.vocabulary().parts();
  const Bytes others =
      model.parts().catalogue.heap_bytes() + (text.chat_template.ok() ? text.chat_template->heap_bytes() : Bytes());
  return {.held = others + text.tokenizer.heap_bytes(),
          .opening = others + std::max(text.tokenizer.loading_heap_bytes(),
                                       text.tokenizer.heap_bytes() + ChatTemplate::probing_heap_bytes()),
          .sampling = Mapping::cost(Bytes(sampler_scratch_bytes(model.vocabulary_size())))};
}

}  // namespace

Error only_embeds() { return bad_usage("this is an embedding model, which writes no text; ask it for embeddings"); }

Result<Vocabulary> open_vocabulary(std::shared_ptr<const Source> source, const std::string& path,
                                   const OpenOptions& options) {
  TRY_ASSIGN(const Catalogue catalogue, read_catalogue(std::move(source), path));
  return load_vocabulary(catalogue, options);
}

Result<Vocabulary> Vocabulary::open(const std::string& path, const OpenOptions& options) {
  return open_vocabulary(local_files(), path, options);
}

Result<std::vector<Token>> Vocabulary::tokenize(std::string_view text, Markup markup) const {
  if (markup == Markup::kTags || text.empty()) return parts_->tokenizer.encode(text);
  return parts_->tokenizer.encode(MarkedText{{std::string(text), markup == Markup::kAll}});
}

Result<std::vector<Token>> Vocabulary::raw_prompt(std::string_view text) const {
  TRY_ASSIGN(std::vector<Token> tokens, tokenize(text));
  const std::optional<Token> bos = parts_->tokenizer.bos();
  if (bos && parts_->tokenizer.adds_bos()) tokens.insert(tokens.begin(), *bos);
  return tokens;
}

Result<std::vector<Token>> Vocabulary::templated_prompt(std::string_view text) const {
  const Tokenizer& tokenizer = parts_->tokenizer;
  TRY_ASSIGN(std::vector<Token> tokens, tokenize(text, Markup::kAll));
  const std::optional<Token> bos = tokenizer.bos();
  if (bos && tokenizer.adds_bos() && (tokens.empty() || tokens.front() != *bos)) tokens.insert(tokens.begin(), *bos);
  return tokens;
}

Result<std::vector<Token>> Vocabulary::infill_prompt(const Infill& infill) const {
  return plimsoll::infill_prompt(parts_->tokenizer, infill);
}

Result<std::vector<Token>> Vocabulary::embedding_input(std::string_view text,
                                                       std::optional<uint32_t> truncate_to) const {
  TRY_ASSIGN(std::vector<Token> tokens, raw_prompt(text));
  const std::optional<Token> closing = parts_->tokenizer.closing();
  if (closing) tokens.push_back(*closing);
  if (truncate_to > 0U && tokens.size() > *truncate_to) {
    tokens.resize(*truncate_to);
    tokens.back() = closing.value_or(tokens.back());
  }
  tokens.shrink_to_fit();
  return tokens;
}

std::string_view Vocabulary::piece(Token token) const { return parts_->tokenizer.piece(token); }
std::string Vocabulary::spelling(Token token) const { return parts_->tokenizer.spelling(token); }
std::optional<Token> Vocabulary::bos() const { return parts_->tokenizer.bos(); }
bool Vocabulary::adds_space_prefix() const { return parts_->tokenizer.adds_space_prefix(); }

Status Vocabulary::check_chat_template() const {
  TRY(parts_->chat_template);
  return {};
}

Result<Model> open_model(std::shared_ptr<const Source> source, const std::string& path, const OpenOptions& options) {
  TRY_ASSIGN(Catalogue catalogue, read_catalogue(std::move(source), path));
  TRY_ASSIGN(ModelSpec spec, describe_model(catalogue));
  add_draft_beside(catalogue, spec);
  TRY_ASSIGN(Vocabulary vocabulary, load_vocabulary(catalogue, options, spec.pooling.has_value()));
  return Model(std::make_shared<Model::Parts>(std::move(catalogue), std::move(spec), std::move(vocabulary)));
}

Result<Model> Model::open(const std::string& path, const OpenOptions& options) {
  return open_model(local_files(), path, options);
}

std::string_view Model::family() const { return parts_->spec.family; }
uint32_t Model::vocabulary_size() const { return parts_->spec.vocabulary; }
uint32_t Model::embedding_size() const { return parts_->spec.pooling ? parts_->spec.width : 0; }
const Vocabulary& Model::vocabulary() const { return parts_->vocabulary; }
bool Model::is_local() const { return parts_->catalogue.source == local_files(); }
Sampling Model::default_sampling() const { return read_sampling_defaults(parts_->catalogue.metadata).sampling; }

uint32_t longest_context(const Model& model, const Options& options) {
  return longest_context(model.parts().spec, options);
}

Result<Plan> make_worker_plan(const Model& model, const Options& options) {
  TRY_ASSIGN(const MachineLimits machine, read_machine_limits());
  return plan_worker(model.parts().spec, text_cost(model), options, machine);
}

Result<Plan> make_plan(const Model& model, const Options& options) {
  TRY_ASSIGN(const MachineLimits machine, read_machine_limits());
  std::optional<TestedGpu> gpu;
  if (options.gpu || options.gpu_memory) {
    TRY_ASSIGN(gpu, open_and_test_gpu(options.gpu, kernel_needs(model.parts().spec)));
  }
  TRY_ASSIGN(Plan plan, plan_workload(model.parts().spec, text_cost(model), options, machine, gpu ? &*gpu : nullptr));
  const SamplingDefaults defaults = read_sampling_defaults(model.parts().catalogue.metadata);
  plan.warnings.insert(plan.warnings.end(), defaults.warnings.begin(), defaults.warnings.end());
  if (!fuses_products()) {
    plan.warnings.emplace_back(
        "this processor lacks fused multiply-add, so its answers may differ from those of others");
  }
  return plan;
}

}  // namespace plimsoll

#include "formats/catalogue.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/gguf.h"
#include "formats/heap_use.h"
#include "formats/paths.h"
#include "formats/safetensors.h"

namespace plimsoll {
namespace {

// Paths, keys in the making and the C library's folder buffer.
constexpr Bytes kSmallChange = KiB(128);

// A listing, and the choices made from it. Rounded up so that a stray file does not change a plan.
Bytes listing_bytes(const std::vector<std::string>& names) {
  Bytes total;
  for (const std::string& name : names) total += (heap_block(name.size() + 1) + Bytes(2 * sizeof(name))) * 4;
  return total.rounded_up(KiB(128).count());
}

Error no_model_in(const std::string& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (name.starts_with("consolidated") && name.ends_with(".safetensors")) {
      return bad_model("{}: {:?} is in Mistral's own layout; get the model*.safetensors files or a GGUF", folder, name);
    }
    if (name.ends_with(".gguf") && is_draft_name(name)) {
      return bad_model("{}: {:?} is a draft, which only guesses tokens for another model; get that model", folder,
                       name);
    }
    if (name.starts_with("adapter_model")) {
      return bad_model("{}: holds an adapter, not a model; merge it into its base model first", folder);
    }
    if ((name.starts_with("pytorch_model") && name.ends_with(".bin")) || name.ends_with(".pth")) {
      return bad_model("{}: {:?} is a PyTorch pickle; convert the model to safetensors or GGUF", folder, name);
    }
  }
  return bad_model("{}: holds no .safetensors or .gguf model", folder);
}

Status read_folder(const std::string& folder, Catalogue& catalogue) {
  TRY_ASSIGN(const std::vector<std::string> names, catalogue.source->list(folder));
  catalogue.reading_bytes += listing_bytes(names);
  const std::vector<std::string> ggufs = gguf_models(names);
  if (has_safetensors_weights(names) && (ggufs.empty() || std::ranges::binary_search(names, kConfigName))) {
    return read_safetensors(folder, names, catalogue);
  }
  if (ggufs.empty()) return no_model_in(folder, names);
  if (ggufs.size() > 1) {
    return bad_model("{}: holds {} GGUF models, such as {:?} and {:?}; name one of them", folder, ggufs.size(),
                     ggufs[0], ggufs[1]);
  }
  return read_gguf(join_path(folder, ggufs.front()), catalogue);
}

// The folder gives the settings and the tokenizer, whatever other weights it holds.
Status read_named_weights(const std::string& path, Catalogue& catalogue) {
  const Source& source = *catalogue.source;
  const std::string folder = parent_path(path), named(file_name(path));
  TRY(source.size(path));
  TRY_ASSIGN(std::vector<std::string> names, source.list(folder));
  catalogue.reading_bytes += listing_bytes(names);
  TRY_ASSIGN(names, listing_for_named(folder, std::move(names), named, catalogue));
  if (!has_safetensors_weights(names)) return no_model_in(folder, {named});
  return read_safetensors(folder, names, catalogue);
}

}  // namespace

std::vector<std::string> Catalogue::all_files() const {
  std::vector<std::string> all = files;
  all.insert(all.end(), draft_files.begin(), draft_files.end());
  return all;
}

const TensorInfo* Catalogue::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tensors, name, std::less<>(), &TensorInfo::name);
  return found != tensors.end() && found->name == name ? &*found : nullptr;
}

Bytes Catalogue::heap_bytes() const {
  Bytes total = kSmallChange + reading_bytes + heap_of(metadata) + heap_block(tensors.size() * sizeof(TensorInfo));
  for (const std::string& file : files) total += heap_of_path(file);
  for (const TensorInfo& tensor : tensors) total += heap_of(tensor.name);
  return total;
}

Result<Catalogue> read_catalogue(std::shared_ptr<const Source> source, const std::string& path) {
  Catalogue catalogue{.source = std::move(source)};
  if (catalogue.source->is_folder(path)) {
    TRY(read_folder(path, catalogue));
  } else if (path.ends_with(".safetensors") || file_name(path) == kSafetensorsIndexName) {
    TRY(read_named_weights(path, catalogue));
  } else if (file_name(path) == kConfigName) {
    TRY(catalogue.source->size(path));
    TRY(read_folder(parent_path(path), catalogue));
  } else {
    TRY(read_gguf(path, catalogue));
  }
  return catalogue;
}

std::optional<std::string> find_draft_beside(const Catalogue& model) {
  constexpr std::string_view kPrefix = "mtp-";
  constexpr ptrdiff_t kLeastInCommon = 4;
  if (model.container != Container::kGguf) return {};
  const std::string folder = parent_path(model.path);
  const Result<std::vector<std::string>> names = model.source->list(folder);
  if (!names.ok()) return {};
  std::optional<std::string> found;
  ptrdiff_t most = kLeastInCommon - 1;
  for (const std::string_view name : *names) {
    if (!name.starts_with(kPrefix) || !name.ends_with(".gguf")) continue;
    const std::string_view rest = name.substr(kPrefix.size()), own = file_name(model.path);
    const ptrdiff_t common = std::ranges::mismatch(rest, own).in1 - rest.begin();
    if (common > most) found = join_path(folder, std::string(name));
    most = std::max(most, common);
  }
  return found;
}

Result<Catalogue> read_draft_beside(const Catalogue& model, const std::string& path) {
  TRY_ASSIGN(Catalogue draft, read_catalogue(model.source, path));
  for (TensorInfo& tensor : draft.tensors) tensor.file += static_cast<uint32_t>(model.files.size());
  draft.files.insert(draft.files.begin(), model.files.begin(), model.files.end());
  return draft;
}

}  // namespace plimsoll

// Opens a stranger's model: headers, settings, the family's description, the tokenizer and the template's source.
//
// The input is a folder. Each file is "NAME ZEROS\n", its bytes, and "\n@@@@"; that many zeros stand for its weights.
// A safetensors file that starts with its JSON is given the length in front, so that a mutation may change it.
#include <algorithm>
#include <charconv>
#include <map>

#include "base/errors.h"
#include "base/utf8.h"
#include "formats/paths.h"
#include "fuzz/fuzz_target.h"
#include "model/spec.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace plimsoll {
namespace {

constexpr std::string_view kFolder = "m";

class PackedFolder final : public Source {
 public:
  explicit PackedFolder(std::string_view input) {
    while (!input.empty()) {
      std::string_view bytes = take_until(input, "\n@@@@"), label = take_until(bytes, "\n");
      const std::string name(take_until(label, " "));
      if (!is_contained_path(name)) continue;
      File file;
      std::from_chars(label.begin(), label.end(), file.zeros);
      if (const uint64_t length = bytes.size(); name.ends_with(".safetensors") && bytes.starts_with('{')) {
        file.bytes.assign(reinterpret_cast<const char*>(&length), sizeof(length));
      }
      file.bytes += bytes;
      files_[name] = std::move(file);
    }
  }

  bool is_folder(const std::string& path) const override { return path == kFolder; }
  Result<std::vector<std::string>> list(const std::string& /*folder*/) const override {
    std::vector<std::string> names;
    names.reserve(files_.size());
    for (const auto& [name, file] : files_) names.push_back(name);
    return names;
  }
  Result<uint64_t> size(const std::string& path) const override {
    const File* file = find(path);
    if (file == nullptr) return bad_model("{}: no such file", path);
    return file->bytes.size() + file->zeros;
  }
  Status read(const std::string& path, uint64_t offset, std::span<std::byte> out) const override {
    CHECK(Bytes(offset) + Bytes(out.size()) <= Bytes(*size(path)));
    const std::string_view bytes = find(path)->bytes;
    const std::span present(bytes.substr(std::min<uint64_t>(offset, bytes.size()), out.size()));
    std::fill(std::ranges::copy(std::as_bytes(present), out.begin()).out, out.end(), std::byte{});
    return {};
  }

  std::string_view text() const { return files_.contains("text") ? std::string_view(files_.at("text").bytes) : "a b"; }

 private:
  struct File {
    std::string bytes;
    uint32_t zeros = 0;
  };

  // No name in a file may lead outside its folder.
  const File* find(const std::string& path) const {
    CHECK(path.starts_with(join_path(kFolder, "")) && path.find("/../") == std::string::npos);
    const auto found = files_.find(path.substr(kFolder.size() + 1));
    return found == files_.end() ? nullptr : &found->second;
  }

  std::map<std::string, File> files_;
};

template <class T>
bool accepted(const Result<T>& result) {
  CHECK(result.ok() || (result.error().kind == ErrorKind::kBadModel && !result.error().message.empty()));
  return result.ok();
}

void check_inside(const Catalogue& catalogue, uint32_t file, uint64_t offset, Bytes size) {
  CHECK(Bytes(offset) + size <= Bytes(*catalogue.source->size(catalogue.files.at(file))));
}

void check_inside(const Catalogue& catalogue, std::initializer_list<StoredMatrix> matrices) {
  for (const StoredMatrix& matrix : matrices) {
    check_inside(catalogue, matrix.file, matrix.offset, matrix.values_size());
    check_inside(catalogue, matrix.scales_file, matrix.scales_offset, matrix.scales_size());
    check_inside(catalogue, matrix.minimums_file, matrix.minimums_offset, matrix.minimums_size());
  }
}

// Some matrices are cut out of larger tensors.
void check_needs(const Catalogue& catalogue, const Needs& needs) {
  for (const StoredMatrix& matrix : needs.matrices) check_inside(catalogue, {matrix});
  for (const StoredMatrix& vector : needs.vectors) check_inside(catalogue, {vector});
  if (needs.experts == nullptr) return;
  CHECK(needs.experts->used <= needs.experts->count());
  for (const StoredMlp& expert : needs.experts->weights) check_inside(catalogue, {expert.gate, expert.up, expert.down});
}

void use_tokenizer(const Tokenizer& tokenizer, std::string_view text) {
  for (const bool trusted : {false, true}) {
    const auto tokens = tokenizer.encode(MarkedText{{std::string(text), trusted}});
    if (!tokens.ok()) continue;
    CHECK(is_utf8(text));
    for (const Token token : *tokens) {
      CHECK(static_cast<uint32_t>(token) < tokenizer.size());
    }
  }
  for (const std::optional<Token> token : {tokenizer.bos(), tokenizer.eos()}) {
    CHECK(!token || static_cast<uint32_t>(*token) < tokenizer.size());
  }
}

void open(std::string_view input) {
  const auto folder = std::make_shared<PackedFolder>(input);
  const Result<Catalogue> catalogue = read_catalogue(folder, std::string(kFolder));
  if (!accepted(catalogue)) return;
  for (const TensorInfo& tensor : catalogue->tensors) {
    check_inside(*catalogue, tensor.file, tensor.offset, Bytes(tensor.size));
  }
  if (const Result<ModelSpec> spec = describe_model(*catalogue); accepted(spec)) {
    for (const Sublayer& sublayer : spec->trunk) check_needs(*catalogue, sublayer.block.needs());
  }
  if (const Result<Tokenizer> tokenizer = Tokenizer::load(*catalogue); accepted(tokenizer)) {
    if (!folder->text().empty()) use_tokenizer(*tokenizer, folder->text());
  }
  accepted(ChatTemplate::find_source(*catalogue));
}

}  // namespace
}  // namespace plimsoll

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  plimsoll::open(plimsoll::as_text(data, size));
  return 0;
}

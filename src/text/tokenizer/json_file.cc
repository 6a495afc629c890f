#include "text/tokenizer/json_file.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/heap_use.h"
#include "formats/json_flattener.h"
#include "text/tokenizer/description.h"

namespace plimsoll::tokenizing {
namespace {

constexpr Bytes kMostFile = MiB(256);

// model.vocab is an object of ids. model.merges is an array of strings, or of pairs of them.
class ListReader final : public JsonSubtreeReader {
 public:
  ListReader(const std::string& path, JsonFile& out) : path_(path), out_(out) {}

  bool takes(std::string_view key) override {
    in_merges_ = key == "model.merges";
    return in_merges_ || key == "model.vocab";
  }

  Status open(bool is_array) override {
    ++depth_;
    if (!in_merges_ && is_array && depth_ == 1) {
      return bad_model("{} holds a Unigram model, which is not supported; BPE is", path_);
    }
    if (is_array != in_merges_ || depth_ > (in_merges_ ? 2 : 1)) return malformed();
    pair_.clear();
    halves_ = 0;
    return {};
  }

  Status close() override {
    if (--depth_ == 0) return {};
    if (halves_ != 2) return malformed();
    // Neither alphabet has a plain space, so a pair that holds one can never apply.
    return std::ranges::count(pair_, ' ') > 1 ? Status() : append(out_.merges, pair_, kMostMerges);
  }

  Status key(std::string_view name) override { return append(out_.spellings, name, kMostTokens); }

  Status text(std::string_view value) override {
    if (!in_merges_) return malformed();
    if (depth_ == 1) return append(out_.merges, value, kMostMerges);
    if (halves_++ > 0) pair_ += ' ';
    pair_ += value;
    return pair_.size() <= kMostSpellingBytes + 1 ? Status() : malformed();
  }

  Status scalar(const std::optional<MetadataValue>& value) override {
    const int64_t* id = value ? std::get_if<int64_t>(&*value) : nullptr;
    if (in_merges_ || id == nullptr) return malformed();
    if (*id < 0 || *id >= static_cast<int64_t>(kMostTokens)) {
      return bad_model("{} has the token id {}; ids must be below {}", path_, *id, kMostTokens);
    }
    out_.ids.push_back(static_cast<Token>(*id));
    return {};
  }

 private:
  std::string_view list_name() const { return in_merges_ ? "model.merges" : "model.vocab"; }
  Error malformed() const { return bad_model("{} has a malformed entry in {}", path_, list_name()); }

  Status append(StringList& list, std::string_view entry, size_t most_count) const {
    if (list.size() == most_count || list.text.size() + entry.size() > kMostListBytes) {
      return bad_model("{} has more than {} entries or {} in {}", path_, most_count, Bytes(kMostListBytes),
                       list_name());
    }
    list.text += entry;
    list.ends.push_back(static_cast<uint32_t>(list.text.size()));
    return {};
  }

  const std::string& path_;
  JsonFile& out_;
  bool in_merges_ = false;
  int depth_ = 0;
  std::string pair_;
  size_t halves_ = 0;
};

}  // namespace

Result<JsonFile> read_json_file(const Source& source, const std::string& path) {
  JsonFile file;
  ListReader lists(path, file);
  TRY_ASSIGN(const Bytes parsing,
             flatten_json(source, path, file.settings, {.most_file_bytes = kMostFile, .subtrees = &lists}));
  file.heap_bytes = heap_of(file.spellings) + heap_of(file.ids) + heap_of(file.settings);
  const Bytes largest_list = std::max({heap_of(file.spellings.text), heap_of(file.spellings.ends), heap_of(file.ids),
                                       heap_of(file.merges.text), heap_of(file.merges.ends)});
  file.reading_heap_bytes = parsing + (while_growing(largest_list) - largest_list);
  return file;
}

}  // namespace plimsoll::tokenizing

#include "text/tokenizer/json_file.h"

#include <algorithm>
#include <istream>
#include <nlohmann/json.hpp>
#include <streambuf>

#include "base/errors.h"
#include "formats/text_file.h"
#include "text/tokenizer/description.h"
#include "text/tokenizer/heap_use.h"

namespace plimsoll::tokenizing {
namespace {

constexpr Bytes kMostFile = MiB(256);
constexpr Bytes kMostSettings = MiB(64);
constexpr uint64_t kChunkBytes = 1 << 20;
constexpr uint64_t kMostValueBytes = 2 << 20;
constexpr size_t kMostDepth = 32;
constexpr size_t kMostPathBytes = 2 * kMostSpellingBytes;
constexpr Bytes kMapNodeBytes{192};

class ChunkedInput : public std::streambuf {
 public:
  ChunkedInput(const Source& source, const std::string& path, uint64_t size)
      : source_(source), path_(path), size_(size), chunk_(std::min(size, kChunkBytes)) {}

  // The parser keeps the bytes since it last began a string or a number, so the distance between those is bounded.
  void note_value() {
    const uint64_t position = next_chunk_ - static_cast<uint64_t>(egptr() - gptr());
    longest_value_ = std::max(longest_value_, position - last_value_);
    last_value_ = position;
  }

  const Status& status() const { return status_; }
  // The parser has two buffers, which double as they grow; one may span two values.
  Bytes heap_bytes() const { return heap_of(chunk_) + heap_block(longest_value_) * 9; }

 protected:
  int_type underflow() override {
    if (next_chunk_ == size_ || !status_.ok()) return traits_type::eof();
    const std::span<char> chunk = std::span(chunk_).first(std::min(size_ - next_chunk_, kChunkBytes));
    status_ = next_chunk_ - last_value_ > kMostValueBytes
                  ? bad_model("{} has a value of more than {}", path_, Bytes(kMostValueBytes))
                  : source_.read(path_, next_chunk_, std::as_writable_bytes(chunk));
    if (!status_.ok()) return traits_type::eof();
    next_chunk_ += chunk.size();
    setg(chunk.data(), chunk.data(), chunk.data() + chunk.size());
    return traits_type::to_int_type(chunk[0]);
  }

 private:
  const Source& source_;
  const std::string& path_;
  uint64_t size_;
  std::vector<char> chunk_;
  uint64_t next_chunk_ = 0;
  uint64_t last_value_ = 0;
  uint64_t longest_value_ = 0;
  Status status_;
};

// Takes the parser's events. Each handler returns false to stop it.
class Collector {
 public:
  Collector(ChunkedInput& input, JsonFile& out) : input_(input), out_(out) {}

  const std::string& problem() const { return problem_; }
  Bytes settings_bytes() const { return settings_bytes_; }

  bool null() { return in(Place::kSettings) ? next_value() : misplaced(); }
  bool boolean(bool value) { return setting(value, 0); }
  bool number_integer(int64_t value) { return number(value); }
  bool number_unsigned(uint64_t value) { return number(static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX))); }
  bool number_float(double value, const std::string& /*text*/) {
    input_.note_value();
    return setting(value, 0);
  }
  bool binary(nlohmann::json::binary_t& /*value*/) { return misplaced(); }

  bool string(const std::string& text) {
    input_.note_value();
    if (in(Place::kMerges)) return append(out_.merges, text, kMostMerges);
    if (!in(Place::kMergePair)) return setting(text, text.size());
    if (levels_.back().count++ > 0) pair_ += ' ';
    pair_ += text;
    return pair_.size() <= kMostSpellingBytes + 1 || misplaced();
  }

  bool key(const std::string& text) {
    input_.note_value();
    if (in(Place::kVocabulary)) return append(out_.spellings, text, kMostTokens);
    return enter(text);
  }

  bool start_object(size_t /*count*/) { return open(false); }
  bool start_array(size_t /*count*/) { return open(true); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool parse_error(size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) {
    return stop("is not valid JSON at byte " + std::to_string(position) + "; it may be cut short");
  }

 private:
  enum class Place : uint8_t { kSettings, kVocabulary, kMerges, kMergePair };
  struct Level {
    Place place;
    bool is_array;
    size_t path_size;
    size_t count = 0;
  };

  bool in(Place place) const { return !levels_.empty() && levels_.back().place == place; }

  bool stop(std::string problem) {
    problem_ = std::move(problem);
    return false;
  }
  bool misplaced() { return stop(levels_.empty() ? "is not a JSON object" : "has a malformed entry in " + path_); }

  bool enter(std::string_view name) {
    path_.resize(levels_.back().path_size);
    if (path_.size() + name.size() > kMostPathBytes) return stop("has a key that is too long");
    path_.append(path_.empty() ? "" : ".").append(name);
    return true;
  }
  bool next_value() { return !levels_.back().is_array || enter(std::to_string(levels_.back().count++)); }

  bool setting(MetadataValue value, size_t size) {
    if (!in(Place::kSettings)) return misplaced();
    if (!next_value()) return false;
    settings_bytes_ += kMapNodeBytes + heap_block(path_.size()) + heap_block(size);
    if (settings_bytes_ > kMostSettings) return stop("has too many settings");
    out_.settings.set(path_, std::move(value));
    return true;
  }

  bool number(int64_t value) {
    input_.note_value();
    if (!in(Place::kVocabulary)) return setting(value, 0);
    if (value < 0 || value >= static_cast<int64_t>(kMostTokens)) {
      return stop("has the token id " + std::to_string(value) + "; ids must be below " + std::to_string(kMostTokens));
    }
    out_.ids.push_back(static_cast<Token>(value));
    return true;
  }

  bool append(StringList& list, std::string_view text, size_t most_count) {
    if (list.size() == most_count || list.text.size() + text.size() > kMostListBytes) {
      return stop("has more than " + std::to_string(most_count) + " entries or " + to_string(Bytes(kMostListBytes)) +
                  " in " + path_);
    }
    list.text += text;
    list.ends.push_back(static_cast<uint32_t>(list.text.size()));
    return true;
  }

  bool open(bool is_array) {
    if (levels_.size() == kMostDepth) return stop("is nested too deeply");
    Place place = Place::kSettings;
    if (in(Place::kSettings)) {
      if (!next_value()) return false;
      if (path_ == "model.vocab" && is_array) return stop("holds a Unigram model, which is not supported; BPE is");
      if (path_ == "model.vocab") place = Place::kVocabulary;
      if (path_ == "model.merges" && is_array) place = Place::kMerges;
    } else if (in(Place::kMerges) && is_array) {
      place = Place::kMergePair;
      pair_.clear();
    } else if (!levels_.empty() || is_array) {
      return misplaced();
    }
    levels_.push_back({place, is_array, path_.size()});
    return true;
  }

  bool close() {
    const Level level = levels_.back();
    levels_.pop_back();
    if (levels_.empty()) input_.note_value();
    if (level.place != Place::kMergePair) return true;
    if (level.count != 2) return misplaced();
    // Neither alphabet has a plain space, so a pair that holds one can never apply.
    return std::ranges::count(pair_, ' ') > 1 || append(out_.merges, pair_, kMostMerges);
  }

  ChunkedInput& input_;
  JsonFile& out_;
  std::vector<Level> levels_;
  std::string path_;
  std::string pair_;
  std::string problem_;
  Bytes settings_bytes_;
};

}  // namespace

Result<JsonFile> read_json_file(const Source& source, const std::string& path) {
  TRY_ASSIGN(const uint64_t size, source.size(path));
  if (Bytes(size) > kMostFile) return bad_model("{} has {}; the most is {}", path, Bytes(size), kMostFile);
  TRY_ASSIGN(const std::string start, read_range(source, {path, 0, std::min<uint64_t>(size, 32)}));
  TRY(check_start_of_text(start, path));
  JsonFile file;
  ChunkedInput input(source, path, size);
  std::istream stream(&input);
  Collector collector(input, file);
  const bool parsed = nlohmann::json::sax_parse(stream, &collector);
  TRY(input.status());
  if (!parsed) return bad_model("{} {}", path, collector.problem());
  input.note_value();

  file.heap_bytes = heap_of(file.spellings) + heap_of(file.ids) + collector.settings_bytes();
  const Bytes largest_list = std::max({heap_of(file.spellings.text), heap_of(file.spellings.ends), heap_of(file.ids),
                                       heap_of(file.merges.text), heap_of(file.merges.ends)});
  file.reading_heap_bytes = input.heap_bytes() + (while_growing(largest_list) - largest_list);
  return file;
}

}  // namespace plimsoll::tokenizing

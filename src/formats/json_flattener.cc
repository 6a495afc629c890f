#include "formats/json_flattener.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <istream>
#include <streambuf>
#include <utility>

#include "base/errors.h"
#include "formats/heap_use.h"
#include "formats/text_file.h"

namespace plimsoll {
namespace {

constexpr uint64_t kChunkBytes = 1 << 20;
constexpr uint64_t kMostValueBytes = 2 << 20;
constexpr size_t kMostDepth = 32;
constexpr size_t kMostKeyBytes = 4096;
constexpr Bytes kMostKeyText = MiB(32);  // each key repeats those around it, so a small file can spell much more
constexpr Bytes kMostHeap = MiB(64);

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

  // What the chunk has left, from the byte that the parser took last.
  std::string_view from_last_byte() const { return {gptr() == eback() ? gptr() : gptr() - 1, egptr()}; }
  const Status& status() const { return status_; }
  // The parser has two buffers, which double as they grow; one may span two values.
  Bytes heap_bytes() const { return heap_block(chunk_.size()) + heap_block(longest_value_) * 9; }

 protected:
  int_type underflow() override {
    if (next_chunk_ == size_ || !status_.ok()) return traits_type::eof();
    const std::span<char> chunk = std::span(chunk_).first(std::min(size_ - next_chunk_, kChunkBytes));
    status_ = read(chunk);
    if (!status_.ok()) return traits_type::eof();
    next_chunk_ += chunk.size();
    setg(chunk.data(), chunk.data(), chunk.data() + chunk.size());
    return traits_type::to_int_type(chunk[0]);
  }

 private:
  Status read(std::span<char> chunk) const {
    if (next_chunk_ - last_value_ > kMostValueBytes) {
      return bad_model("{}: has a value of more than {}", path_, Bytes(kMostValueBytes));
    }
    TRY(source_.read(path_, next_chunk_, std::as_writable_bytes(chunk)));
    return next_chunk_ == 0 ? check_start_of_text({chunk.data(), chunk.size()}, path_) : Status();
  }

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
class Flattener {
 public:
  Flattener(ChunkedInput& input, const std::string& path, const FlattenOptions& options, Metadata& metadata)
      : input_(input), path_(path), subtrees_(options.subtrees), metadata_(metadata), key_(options.prefix) {}

  const Status& status() const { return status_; }
  // A list is held twice while it grows, and again while it is cut to size.
  Bytes heap_bytes() const { return replaced_ + largest_list_ * 2 + heap_block(key_.capacity()) * 2 + KiB(4); }

  bool null() { return goes_on(scalar(std::nullopt)); }
  bool boolean(bool value) { return goes_on(scalar(value)); }
  bool number_integer(int64_t value) { return number(value); }
  bool number_unsigned(uint64_t value) {
    return value > INT64_MAX ? number(static_cast<double>(value)) : number(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& /*text*/) { return number(value); }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return true; }  // JSON text has none

  bool string(const std::string& text) {
    input_.note_value();
    if (taken_depth_ > 0) return goes_on(subtrees_->text(text));
    if (!is_packing() || !numbers_.empty()) return goes_on(scalar(text));
    strings_.text += text;
    strings_.ends.push_back(static_cast<uint32_t>(strings_.text.size()));
    return goes_on(count_list());
  }

  bool key(const std::string& name) {
    input_.note_value();
    return goes_on(taken_depth_ > 0 ? subtrees_->key(name) : enter(name));
  }

  bool start_object(size_t /*count*/) { return goes_on(open(false)); }
  bool start_array(size_t /*count*/) { return goes_on(open(true)); }
  bool end_object() { return goes_on(close()); }
  bool end_array() { return goes_on(close()); }

  bool parse_error(size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) {
    const std::string_view rest = input_.from_last_byte();
    if (rest.starts_with("NaN") || rest.starts_with("Infinity")) {  // Python writes these
      return goes_on(
          bad_model("{}: {:?} is Infinity or NaN, which JSON does not allow; write a finite number", path_, key_));
    }
    return goes_on(bad_model("{}: malformed JSON at byte {}; it may be cut short", path_, position));
  }

 private:
  struct Level {
    bool is_array;
    bool is_packing;  // an array that has only numbers or only strings so far, which wait in a list
    size_t key_size;
    size_t next_index = 0;
  };

  bool goes_on(Status status) {
    if (status.ok()) return true;
    status_ = std::move(status);
    return false;
  }

  bool is_packing() const { return !levels_.empty() && levels_.back().is_packing; }
  Error not_an_object() const { return bad_model("{}: malformed JSON: it is not a JSON object", path_); }

  Status check_heap(Bytes more) const {
    if (kept_ + more <= kMostHeap) return {};
    return bad_model("{}: has too many settings; they take over {}", path_, kMostHeap);
  }

  Status count_list() {
    const Bytes list = heap_of(numbers_) + heap_of(strings_);
    largest_list_ = std::max(largest_list_, list);
    return check_heap(list);
  }

  Status enter(std::string_view name) {
    key_.resize(levels_.back().key_size);
    if (key_.size() + name.size() > kMostKeyBytes) {
      return bad_model("{}: a key is over {} bytes long", path_, kMostKeyBytes);
    }
    key_.append(levels_.size() > 1 ? "." : "").append(name);
    return {};
  }

  Status set(MetadataValue value) {
    if ((key_text_ += Bytes(key_.size())) > kMostKeyText) {
      return bad_model("{}: its keys, spelled in full, take over {}", path_, kMostKeyText);
    }
    if (const auto old = metadata_.values().find(key_); old != metadata_.values().end()) {
      replaced_ += heap_of(old->first, old->second);
    }
    std::string key = key_;  // of just its size
    kept_ += heap_of(key, value);
    metadata_.set(std::move(key), std::move(value));
    return check_heap(Bytes());
  }

  // Makes `key_` that of the value that comes next.
  Status next_key() {
    if (is_packing()) TRY(unpack());
    return levels_.back().is_array ? enter(std::to_string(levels_.back().next_index++)) : Status();
  }

  // The array is mixed after all, so each element gets a key.
  Status unpack() {
    levels_.back().is_packing = false;
    const std::vector<double> numbers = std::exchange(numbers_, {});
    const StringList strings = std::exchange(strings_, {});
    for (const double value : numbers) TRY(scalar(value));
    for (size_t i = 0; i < strings.size(); ++i) TRY(scalar(std::string(strings[i])));
    return {};
  }

  Status scalar(std::optional<MetadataValue> value) {
    if (taken_depth_ > 0) return subtrees_->scalar(value);
    if (levels_.empty()) return not_an_object();
    TRY(next_key());
    return value ? set(*std::move(value)) : Status();
  }

  bool number(auto value) {
    input_.note_value();
    if (taken_depth_ > 0 || !is_packing() || strings_.size() > 0) return goes_on(scalar(value));
    numbers_.push_back(static_cast<double>(value));
    return goes_on(count_list());
  }

  Status open(bool is_array) {
    if (levels_.size() + taken_depth_ > kMostDepth) return bad_model("{}: nests over {} deep", path_, kMostDepth);
    if (levels_.empty() && is_array) return not_an_object();
    const bool is_member = taken_depth_ == 0 && !levels_.empty();
    if (is_member) TRY(next_key());
    if (taken_depth_ > 0 || (is_member && subtrees_ != nullptr && subtrees_->takes(key_))) {
      ++taken_depth_;
      return subtrees_->open(is_array);
    }
    levels_.push_back({is_array, is_array, key_.size()});
    return {};
  }

  Status close() {
    if (taken_depth_ > 0) {
      --taken_depth_;
      return subtrees_->close();
    }
    const bool is_list = is_packing();
    levels_.pop_back();
    if (!is_list) return {};
    numbers_.shrink_to_fit();
    strings_.text.shrink_to_fit();
    strings_.ends.shrink_to_fit();
    return strings_.size() > 0 ? set(std::exchange(strings_, {})) : set(std::exchange(numbers_, {}));
  }

  ChunkedInput& input_;
  const std::string& path_;
  JsonSubtreeReader* subtrees_;
  Metadata& metadata_;
  std::string key_;
  std::vector<Level> levels_;
  size_t taken_depth_ = 0;  // of the open objects and arrays that go to `subtrees_`
  std::vector<double> numbers_;
  StringList strings_;
  Bytes key_text_, kept_, replaced_, largest_list_;
  Status status_;
};

}  // namespace

Result<Bytes> flatten_json(const Source& source, const std::string& path, Metadata& metadata,
                           const FlattenOptions& options) {
  TRY_ASSIGN(const uint64_t size, source.size(path));
  if (Bytes(size) > options.most_file_bytes) {
    return bad_model("{}: is {}; the limit is {}", path, Bytes(size), options.most_file_bytes);
  }
  if (size == 0) TRY(check_start_of_text("", path));
  ChunkedInput input(source, path, size);
  std::istream stream(&input);
  Flattener flattener(input, path, options, metadata);
  nlohmann::json::sax_parse(stream, &flattener);
  TRY(input.status());
  TRY(flattener.status());
  input.note_value();
  return input.heap_bytes() + flattener.heap_bytes();
}

Result<Metadata> read_json_metadata(const Source& source, const std::string& path) {
  Metadata metadata;
  TRY(flatten_json(source, path, metadata));
  return metadata;
}

}  // namespace plimsoll

// A model's settings as flat keys, whichever file they came from.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/source.h"

namespace plimsoll {

// A GGUF array whose elements stay in the file: it is too long to keep (a vocabulary, merges), or holds integers that a
// double would round.
struct LongArray {
  FileRange elements;
  uint64_t count = 0;
  uint32_t gguf_type = 0;
};

// Many strings in one allocation.
struct StringList {
  std::string text;
  std::vector<uint32_t> ends;

  size_t size() const { return ends.size(); }
  std::string_view operator[](size_t i) const {
    const uint32_t begin = i == 0 ? 0 : ends[i - 1];
    return std::string_view(text).substr(begin, ends[i] - begin);
  }
};

using MetadataValue = std::variant<bool, int64_t, double, std::string, std::vector<double>, StringList, LongArray>;

// GGUF keys are kept as they are. Nested JSON objects are flattened with dots ("rope_scaling.factor"), arrays of
// objects with their index ("chat_template.0.name"), and nulls are left out. A getter gives nothing for a key that is
// absent or of another type.
class Metadata {
 public:
  void set(std::string key, MetadataValue value) { values_.insert_or_assign(std::move(key), std::move(value)); }
  bool contains(std::string_view key) const { return values_.contains(key); }
  const std::map<std::string, MetadataValue, std::less<>>& values() const { return values_; }

  std::optional<bool> flag(std::string_view key) const;
  std::optional<int64_t> integer(std::string_view key) const;  // also a float that is whole
  std::optional<double> number(std::string_view key) const;    // also an integer
  std::optional<std::string_view> text(std::string_view key) const;

  // Arrays, short or long; an error names the key. A single number counts as an array of one.
  Result<std::vector<double>> numbers(std::string_view key, const Source& source) const;
  Result<StringList> strings(std::string_view key, const Source& source) const;

 private:
  std::map<std::string, MetadataValue, std::less<>> values_;
};

// A JSON file whose top level is an object, flattened.
Result<Metadata> read_json_metadata(const Source& source, const std::string& path);

}  // namespace plimsoll

#include "formats/metadata.h"

#include <cmath>

#include "base/errors.h"
#include "formats/gguf_values.h"

namespace plimsoll {
namespace {

template <class T>
const T* find_as(const Metadata& metadata, std::string_view key) {
  const auto found = metadata.values().find(key);
  return found == metadata.values().end() ? nullptr : std::get_if<T>(&found->second);
}

Error not_an_array_of(std::string_view what, const Metadata& metadata, std::string_view key) {
  if (!metadata.contains(key)) return bad_model("the model's metadata lacks {}", key);
  return bad_model("the model's {} is not an array of {}", key, what);
}

}  // namespace

std::optional<bool> Metadata::flag(std::string_view key) const {
  if (const auto* value = find_as<bool>(*this, key)) return *value;
  return std::nullopt;
}

std::optional<int64_t> Metadata::integer(std::string_view key) const {
  if (const auto* value = find_as<int64_t>(*this, key)) return *value;
  const auto* real = find_as<double>(*this, key);
  if (real != nullptr && std::abs(*real) < 0x1p63 && std::trunc(*real) == *real) return static_cast<int64_t>(*real);
  return std::nullopt;
}

std::optional<double> Metadata::number(std::string_view key) const {
  if (const auto* value = find_as<double>(*this, key)) return *value;
  if (const auto* value = find_as<int64_t>(*this, key)) return static_cast<double>(*value);
  return std::nullopt;
}

std::optional<std::string_view> Metadata::text(std::string_view key) const {
  if (const auto* value = find_as<std::string>(*this, key)) return *value;
  return std::nullopt;
}

Result<std::vector<double>> Metadata::numbers(std::string_view key, const Source& source) const {
  if (const auto single = number(key)) return std::vector<double>{*single};
  if (const auto* kept = find_as<std::vector<double>>(*this, key)) return *kept;
  if (const auto* array = find_as<LongArray>(*this, key); array != nullptr && holds_numbers(*array)) {
    FileCursor cursor(source, array->elements);
    return read_gguf_numbers(cursor, *array);
  }
  const auto* list = find_as<StringList>(*this, key);
  if (list != nullptr && list->size() == 0) return std::vector<double>();
  return not_an_array_of("numbers", *this, key);
}

Result<StringList> Metadata::strings(std::string_view key, const Source& source) const {
  if (const auto* kept = find_as<StringList>(*this, key)) return *kept;
  if (const auto* array = find_as<LongArray>(*this, key); array != nullptr && holds_strings(*array)) {
    FileCursor cursor(source, array->elements);
    return read_gguf_strings(cursor, *array);
  }
  const auto* list = find_as<std::vector<double>>(*this, key);
  if (list != nullptr && list->empty()) return StringList();
  return not_an_array_of("strings", *this, key);
}

}  // namespace plimsoll

#include "formats/gguf_values.h"

#include <array>
#include <type_traits>
#include <utility>

namespace plimsoll {
namespace {

constexpr uint64_t kMostStringBytes = 64 << 20;  // some files embed a whole tokenizer.json
constexpr uint64_t kMostArrayBytes = 256 << 20;
constexpr uint64_t kMostElements = 1 << 24;
constexpr uint64_t kMostKeptElements = 1024;  // enough for one value a layer
constexpr uint64_t kMostKeptBytes = 64 << 10;
constexpr int kMostNesting = 8;

// By type code; zero where the size varies.
constexpr std::array<uint8_t, 13> kValueBytes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

Result<GgufValueType> read_type(FileCursor& cursor) {
  TRY_ASSIGN(const uint32_t code, cursor.number<uint32_t>());
  if (code >= kValueBytes.size()) {
    return bad_model("{}: corrupt: unknown value type {} before byte {}", cursor.path(), code, cursor.position());
  }
  return static_cast<GgufValueType>(code);
}

// Calls `use` with a value of the C++ type that a numeric GGUF type is stored as.
template <class Use>
auto with_number_type(GgufValueType type, Use use) {
  using enum GgufValueType;
  switch (type) {
    case I8:
      return use(int8_t{});
    case U16:
      return use(uint16_t{});
    case I16:
      return use(int16_t{});
    case U32:
      return use(uint32_t{});
    case I32:
      return use(int32_t{});
    case F32:
      return use(float{});
    case U64:
      return use(uint64_t{});
    case I64:
      return use(int64_t{});
    case F64:
      return use(double{});
    default:
      CHECK(type == U8 || type == Bool);
      return use(uint8_t{});
  }
}

Result<MetadataValue> read_scalar(FileCursor& cursor, GgufValueType type) {
  return with_number_type(type, [&]<class T>(T) -> Result<MetadataValue> {
    TRY_ASSIGN(const T value, cursor.number<T>());
    if (type == GgufValueType::Bool) return MetadataValue(value != 0);
    if constexpr (std::is_integral_v<T>) {
      if (std::in_range<int64_t>(value)) return MetadataValue(static_cast<int64_t>(value));
    }
    return MetadataValue(static_cast<double>(value));
  });
}

// Reads an array's type and count, and steps over its elements.
Result<LongArray> measure_array(FileCursor& cursor, int depth) {
  if (depth > kMostNesting) return bad_model("{}: arrays nest over {} deep", cursor.path(), kMostNesting);
  TRY_ASSIGN(const GgufValueType type, read_type(cursor));
  TRY_ASSIGN(const uint64_t count, cursor.number<uint64_t>());
  if (count > kMostElements) {
    return bad_model("{}: an array has {} elements; the limit is {}", cursor.path(), count, kMostElements);
  }
  const uint64_t begin = cursor.position();
  const uint64_t element_bytes = kValueBytes[static_cast<size_t>(type)];
  TRY(cursor.skip(count * element_bytes));
  for (uint64_t i = 0; element_bytes == 0 && i < count; ++i) {
    if (type == GgufValueType::String) {
      TRY_ASSIGN(const uint64_t length, cursor.number<uint64_t>());
      TRY(cursor.skip(length));
    } else {
      TRY(measure_array(cursor, depth + 1));
    }
    if (cursor.position() - begin > kMostArrayBytes) {
      return bad_model("{}: an array is over the limit of {}", cursor.path(), Bytes(kMostArrayBytes));
    }
  }
  return LongArray{{cursor.path(), begin, cursor.position() - begin}, count, static_cast<uint32_t>(type)};
}

Result<MetadataValue> read_array(FileCursor& cursor) {
  TRY_ASSIGN(LongArray array, measure_array(cursor, 1));
  const bool is_short = array.count <= kMostKeptElements && array.elements.size <= kMostKeptBytes;
  if (!is_short || holds_wide_integers(array) || !(holds_strings(array) || holds_numbers(array)))
    return MetadataValue(std::move(array));
  cursor.rewind_to(array.elements.offset);
  if (holds_strings(array)) {
    TRY_ASSIGN(StringList strings, read_gguf_strings(cursor, array));
    return MetadataValue(std::move(strings));
  }
  TRY_ASSIGN(std::vector<double> numbers, read_gguf_numbers(cursor, array));
  return MetadataValue(std::move(numbers));
}

}  // namespace

Result<std::string> read_gguf_string(FileCursor& cursor, uint64_t most_bytes) {
  TRY_ASSIGN(const uint64_t length, cursor.number<uint64_t>());
  if (length > cursor.remaining()) return cursor.truncated();
  if (length > most_bytes) {
    return bad_model("{}: the string at byte {} has {} bytes; the limit is {}", cursor.path(), cursor.position(),
                     length, most_bytes);
  }
  std::string text;
  text.reserve(length);
  TRY(cursor.append_to(text, length));
  return text;
}

Result<MetadataValue> read_gguf_value(FileCursor& cursor) {
  TRY_ASSIGN(const GgufValueType type, read_type(cursor));
  if (type == GgufValueType::Array) return read_array(cursor);
  if (type != GgufValueType::String) return read_scalar(cursor, type);
  TRY_ASSIGN(std::string text, read_gguf_string(cursor, kMostStringBytes));
  return MetadataValue(std::move(text));
}

Result<std::vector<double>> read_gguf_numbers(FileCursor& cursor, const LongArray& array) {
  return with_number_type(static_cast<GgufValueType>(array.gguf_type), [&]<class T>(T) -> Result<std::vector<double>> {
    std::vector<double> numbers(array.count);
    for (double& number : numbers) {
      TRY_ASSIGN(const T value, cursor.number<T>());
      number = static_cast<double>(value);
    }
    return numbers;
  });
}

Result<StringList> read_gguf_strings(FileCursor& cursor, const LongArray& array) {
  const uint64_t text_bytes = array.elements.size - array.count * sizeof(uint64_t);
  StringList strings;
  strings.text.reserve(text_bytes);
  strings.ends.reserve(array.count);
  for (uint64_t i = 0; i < array.count; ++i) {
    TRY_ASSIGN(const uint64_t length, cursor.number<uint64_t>());
    if (length > text_bytes - strings.text.size()) return bad_model("{}: changed while being read", cursor.path());
    TRY(cursor.append_to(strings.text, length));
    strings.ends.push_back(static_cast<uint32_t>(strings.text.size()));
  }
  return strings;
}

bool holds_strings(const LongArray& array) { return array.gguf_type == static_cast<uint32_t>(GgufValueType::String); }

bool holds_wide_integers(const LongArray& array) {
  return array.gguf_type == static_cast<uint32_t>(GgufValueType::U64) ||
         array.gguf_type == static_cast<uint32_t>(GgufValueType::I64);
}

bool holds_numbers(const LongArray& array) {
  return array.gguf_type < kValueBytes.size() && kValueBytes[array.gguf_type] != 0;
}

}  // namespace plimsoll

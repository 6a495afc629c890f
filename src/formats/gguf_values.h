// The encoding of GGUF's metadata values.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/file_cursor.h"
#include "formats/metadata.h"

namespace plimsoll {

enum class GgufValueType : uint8_t { U8, I8, U16, I16, U32, I32, F32, Bool, String, Array, U64, I64, F64 };

Result<std::string> read_gguf_string(FileCursor& cursor, uint64_t most_bytes);
// A type code and the value that follows it.
Result<MetadataValue> read_gguf_value(FileCursor& cursor);

// The cursor stands at the array's first element.
Result<std::vector<double>> read_gguf_numbers(FileCursor& cursor, const LongArray& array);
Result<StringList> read_gguf_strings(FileCursor& cursor, const LongArray& array);

bool holds_strings(const LongArray& array);
bool holds_numbers(const LongArray& array);
bool holds_wide_integers(const LongArray& array);  // of 64 bits

}  // namespace plimsoll

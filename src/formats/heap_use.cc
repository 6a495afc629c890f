#include "formats/heap_use.h"

namespace plimsoll {

Bytes heap_block(uint64_t size) {
  constexpr uint64_t kPageBytes = 4096;
  return Bytes(size) + Bytes(size < kPageBytes ? 32 : kPageBytes + 32);
}

Bytes heap_of(const std::string& text) {
  return text.capacity() <= std::string().capacity() ? Bytes() : heap_block(text.capacity() + 1);
}

Bytes heap_of_path(const std::string& path) { return heap_block(2 * path.size() + 1).rounded_up(1024); }

Bytes heap_of(const std::string& key, const MetadataValue& value) {
  constexpr uint64_t kNodeBytes = 4 * sizeof(void*) + sizeof(std::string) + sizeof(MetadataValue);
  Bytes total = heap_block(kNodeBytes) + heap_of(key);
  if (const auto* text = std::get_if<std::string>(&value)) total += heap_of(*text);
  if (const auto* numbers = std::get_if<std::vector<double>>(&value)) total += heap_of(*numbers);
  if (const auto* list = std::get_if<StringList>(&value)) total += heap_of(*list);
  if (const auto* array = std::get_if<LongArray>(&value)) total += heap_of_path(array->elements.path);
  return total;
}

Bytes heap_of(const Metadata& metadata) {
  Bytes total;
  for (const auto& [key, value] : metadata.values()) total += heap_of(key, value);
  return total;
}

}  // namespace plimsoll

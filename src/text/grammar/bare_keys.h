// Gemma 4's notation for JSON values. Keys need no quotes, and a string stands unescaped between two quote tokens:
//   {city:<|"|>Oslo<|"|>,days:[1,2]}
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace plimsoll {

enum class Notation : uint8_t { kJson, kBareKeys };

inline constexpr std::string_view kQuoteToken = "<|\"|>";

// Whether the key can be read back without quotes.
bool can_be_bare(std::string_view key);
// Nothing if a string in it holds the quote token, which has no escape.
std::optional<std::string> with_bare_keys(const nlohmann::ordered_json& value);

// Turns a value that a grammar has allowed into JSON, as it arrives. It also reads JSON itself.
class BareKeysReader {
 public:
  // The JSON that this byte releases, which is short enough to need no heap.
  std::string add(char byte);

 private:
  enum class Place : uint8_t { kValue, kBeforeKey, kKey, kOpeningQuote, kString, kJsonString, kJsonEscape };

  std::string add_structure(char byte);
  std::string add_to_string(char byte);

  std::bitset<256> is_object_;  // by depth
  uint8_t depth_ = 0;
  uint8_t quote_bytes_ = 0;  // how much of a quote token has come
  Place place_ = Place::kValue;
};

}  // namespace plimsoll

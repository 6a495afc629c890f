#include "text/grammar/distinct_items.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <span>

#include "base/utf8.h"

namespace plimsoll {
namespace {

uint64_t mix(uint64_t hash, uint64_t more) {
  hash = (std::rotl(hash, 23) ^ more) * 0x9E37'79B9'7F4A'7C15;
  return hash ^ hash >> 29;
}

char take_byte(std::string_view& text) {
  if (text.empty()) return 0;
  const char first = text[0];
  text.remove_prefix(1);
  return first;
}

// Of its UTF-16 code units, which is what escapes spell.
uint64_t hash_string(std::string_view& text) {
  uint64_t hash = '"';
  while (!text.empty() && text[0] != '"') {
    const Character character = first_character(text);
    uint32_t code = character.code;
    text.remove_prefix(std::max<size_t>(character.size, 1));
    if (code == '\\') {
      code = static_cast<uint8_t>(take_byte(text));
      if (code == 'u' && text.size() >= 4) {
        std::from_chars(text.data(), text.data() + 4, code, 16);
        text.remove_prefix(4);
      } else if (const size_t i = std::string_view("bfnrt").find(static_cast<char>(code)); i < 5) {
        code = static_cast<uint8_t>("\b\f\n\r\t"[i]);
      }
    }
    if (code > 0xFFFF) hash = mix(hash, 0xD7C0 + (code >> 10));
    hash = mix(hash, code > 0xFFFF ? 0xDC00 + code % 1024 : code);
  }
  take_byte(text);
  return hash;
}

uint64_t hash_scalar(std::string_view& text) {
  const std::string_view word = text.substr(0, std::max<size_t>(text.find_first_of(",]}"), 1));
  text.remove_prefix(word.size());
  double number = 0;
  if (std::from_chars(word.data(), word.data() + word.size(), number).ec != std::errc()) return mix(1, word[0]);
  // Integers that a double cannot tell apart still differ. Adding zero turns -0 into 0.
  const bool is_long = word.size() > 15 && word.find_first_of(".eE") == std::string_view::npos;
  int64_t whole = 0;
  if (is_long && std::from_chars(word.data(), word.data() + word.size(), whole).ec == std::errc()) {
    if (std::abs(number) < 9e18 && static_cast<int64_t>(number) != whole) return mix(2, whole);
  }
  return mix(3, std::bit_cast<uint64_t>(number + 0.0));
}

// Takes one value from the front. The order of an object's members does not count.
uint64_t hash_value(std::string_view& text) {
  if (text.empty()) return 0;
  const char first = text[0];
  if (first != '"' && first != '[' && first != '{') return hash_scalar(text);
  text.remove_prefix(1);
  if (first == '"') return hash_string(text);
  uint64_t hash = static_cast<uint8_t>(first);
  while (!text.empty() && text[0] != ']' && text[0] != '}') {
    if (text[0] == ',') text.remove_prefix(1);
    const uint64_t part = hash_value(text);
    hash = first == '{' && take_byte(text) == ':' ? hash + mix(part, hash_value(text)) : mix(hash, part);
  }
  take_byte(text);
  return mix(hash, 4);
}

}  // namespace

// Besides a twin, an item that is spelled otherwise can turn out equal, which shows when its last value has ended.
bool DistinctItems::Cursor::may_repeat() const {
  return std::ranges::any_of(std::span(levels_).first(depth_), [&](const Level& level) {
    return level.is_reading && (level.twin != kNone || (after_value_ && level.last != kNone));
  });
}

void DistinctItems::leave(Cursor& cursor, bool for_good) {
  cursor.reader_ = {};
  cursor.depth_ = 0;
  cursor.in_string_ = cursor.escaped_ = false;
  if (for_good) cursor.text_size_ = cursor.item_count_ = 0;
}

bool DistinctItems::take(Cursor& cursor, char byte, bool opens_set, bool for_good) {
  return std::ranges::all_of(cursor.reader_.add(byte),
                             [&](char json) { return take_json(cursor, json, opens_set, for_good); });
}

bool DistinctItems::take_json(Cursor& cursor, char byte, bool opens_set, bool for_good) {
  if (cursor.in_string_) {
    record(cursor, byte);
    cursor.in_string_ = cursor.escaped_ || byte != '"';
    cursor.escaped_ = !cursor.escaped_ && byte == '\\';
    cursor.after_value_ = !cursor.in_string_;
    return true;
  }
  if (static_cast<uint8_t>(byte) <= ' ') return true;
  cursor.after_value_ = std::string_view("[{\",:").find(byte) == std::string_view::npos;
  if (byte == '[' || byte == '{') return open(cursor, byte, opens_set);
  if (!cursor.open()) return true;
  if (byte == ']' || byte == '}') return close(cursor, byte, for_good);
  Level& level = cursor.levels_[cursor.depth_ - 1];
  if ((byte == ',' || byte == ':') && !end_item(cursor, level)) return false;
  record(cursor, byte);
  cursor.in_string_ = byte == '"';
  return byte != ',' || begin_item(cursor, level);
}

bool DistinctItems::open(Cursor& cursor, char bracket, bool opens_set) {
  if (cursor.depth_ == kMostDepth) return false;
  record(cursor, bracket);
  const Level::Kind array = opens_set ? Level::Kind::kItems : Level::Kind::kList;
  Level& level = cursor.levels_[cursor.depth_++];
  level = {.kind = bracket == '{' ? Level::Kind::kKeys : array, .last = kNone, .items_below = cursor.item_count_};
  begin_item(cursor, level);  // a first item needs no room
  return true;
}

bool DistinctItems::close(Cursor& cursor, char bracket, bool for_good) {
  Level& level = cursor.levels_[cursor.depth_ - 1];
  if (!end_item(cursor, level)) return false;
  if (for_good) cursor.item_count_ = level.items_below;
  --cursor.depth_;
  record(cursor, bracket);
  if (!cursor.open()) leave(cursor, for_good);
  return true;
}

bool DistinctItems::begin_item(Cursor& cursor, Level& level) const {
  if (level.kind == Level::Kind::kList) return true;
  level.is_reading = true;
  level.start = cursor.text_size_;
  level.twin = level.last;
  return cursor.text_size_ < kMostText && cursor.item_count_ < kMostItems;
}

bool DistinctItems::end_item(Cursor& cursor, Level& level) {
  if (!level.is_reading) return true;
  level.is_reading = false;
  // An item that did not fit is known to be new only by a start that no other has.
  if (cursor.text_size_ == kMostText) return level.twin == kNone;
  std::string_view text(text_.data() + level.start, cursor.text_size_ - level.start);
  const auto hash = static_cast<uint32_t>(hash_value(text) >> 32);
  for (uint16_t id = level.last; id != kNone; id = items_[id].previous) {
    if (items_[id].hash == hash) return false;
  }
  if (cursor.item_count_ == kMostItems) return true;
  items_[cursor.item_count_] = {hash, level.start, level.last};
  level.last = cursor.item_count_++;
  return true;
}

void DistinctItems::record(Cursor& cursor, char byte) {
  const auto levels = std::span(cursor.levels_).first(cursor.depth_);
  if (cursor.text_size_ == kMostText || std::ranges::none_of(levels, &Level::is_reading)) return;
  text_[cursor.text_size_++] = byte;
  for (Level& level : levels) {
    if (!level.is_reading || level.twin == kNone) continue;
    const std::string_view text(text_.data() + level.start, cursor.text_size_ - level.start);
    if (text_[items_[level.twin].start + text.size() - 1] == byte) continue;
    do level.twin = items_[level.twin].previous;
    while (level.twin != kNone && text != std::string_view(text_.data() + items_[level.twin].start, text.size()));
  }
}

}  // namespace plimsoll

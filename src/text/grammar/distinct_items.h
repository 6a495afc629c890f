#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "text/grammar/bare_keys.h"

namespace plimsoll {

// Refuses a second equal item in a set, which no automaton can. It reads a value that the grammar has already allowed,
// in either notation, from the bracket that opens a set. Every object in it is a set of keys.
//
// Text is tried with a copy of the cursor. That writes only past what the original has taken for good.
class DistinctItems {
  static constexpr size_t kMostDepth = 16;
  static constexpr size_t kMostItems = 2048;
  static constexpr size_t kMostText = 32'768;
  static constexpr uint16_t kNone = UINT16_MAX;

  // An open array or object.
  struct Level {
    enum class Kind : uint8_t { kList, kItems, kKeys };

    Kind kind;
    bool is_reading;       // an item or a key, which may be empty so far
    uint16_t start;        // of its text
    uint16_t twin;         // an earlier item that starts with the same text
    uint16_t last;         // of the earlier items
    uint16_t items_below;  // how many there were when it opened
  };

 public:
  class Cursor {
   public:
    bool open() const { return depth_ > 0; }
    bool in_string() const { return in_string_; }
    // False if the next bytes are sure to offer a way on that repeats nothing.
    bool may_repeat() const;

   private:
    friend DistinctItems;

    BareKeysReader reader_;
    std::array<Level, kMostDepth> levels_{};
    uint16_t depth_ = 0;
    uint16_t text_size_ = 0;
    uint16_t item_count_ = 0;
    bool in_string_ = false;
    bool escaped_ = false;
    bool after_value_ = false;  // the last byte may be a value's last
  };

  // `opens_set` matters for a bracket. Once there is no room to remember an item, its set must end.
  bool take(Cursor& cursor, char byte, bool opens_set, bool for_good);
  static void leave(Cursor& cursor, bool for_good);

 private:
  struct Item {
    uint32_t hash;  // of its value, however it is spelled
    uint16_t start;
    uint16_t previous;  // in its set
  };

  bool take_json(Cursor& cursor, char byte, bool opens_set, bool for_good);
  void record(Cursor& cursor, char byte);
  bool end_item(Cursor& cursor, Level& level);
  bool begin_item(Cursor& cursor, Level& level) const;
  bool open(Cursor& cursor, char bracket, bool opens_set);
  bool close(Cursor& cursor, char bracket, bool for_good);

  std::array<char, kMostText> text_;  // of the items, without white space between tokens
  std::array<Item, kMostItems> items_;
};

}  // namespace plimsoll

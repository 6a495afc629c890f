// Strings that remember which of their bytes the template wrote itself.
//
// Trust begins only at the template's literals, the special tokens and the usual role names. Whatever the interpreter
// makes up (digits, JSON punctuation, padding, dates) is untrusted, because the user may have chosen it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "text/jinja/budget.h"

namespace plimsoll::jinja {

// A view of marked bytes.
class Text {
 public:
  Text() = default;
  Text(std::string_view bytes, bool trusted) : bytes_(bytes), starts_trusted_(trusted) {}
  // `flips` are the offsets at which trust changes, ascending and strictly inside the text.
  Text(std::string_view bytes, bool starts_trusted, std::span<const uint32_t> flips)
      : bytes_(bytes), flips_(flips), starts_trusted_(starts_trusted) {}

  std::string_view bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  bool wholly_trusted() const { return starts_trusted_ && flips_.empty(); }

  Text between(size_t begin, size_t end) const;
  Text from(size_t begin) const { return between(begin, size()); }

  size_t span_count() const { return empty() ? 0 : flips_.size() + 1; }
  // The stretches of equal trust, in order.
  Text span(size_t index) const;

 private:
  std::string_view bytes_;
  std::span<const uint32_t> flips_;
  uint32_t origin_ = 0;  // the offset, as flips count, of the first byte
  bool starts_trusted_ = false;
};

class TextBuffer {
 public:
  void reserve(uint64_t size);
  void append(const Text& text);
  void append_untrusted(std::string_view bytes) { append_span(bytes, false); }
  void append_repeated(const Text& text, int64_t times);
  // Other bytes for a character, such as its capital or its escape, which inherit its trust.
  void append_in_place_of(const Text& original, std::string_view bytes) {
    append_span(bytes, original.wholly_trusted());
  }

  Text text() const { return {bytes_, starts_trusted_, flips_}; }

 private:
  void append_span(std::string_view bytes, bool trusted);

  std::basic_string<char, std::char_traits<char>, BudgetAllocator<char>> bytes_;
  Vector<uint32_t> flips_;
  bool starts_trusted_ = false;
};

}  // namespace plimsoll::jinja

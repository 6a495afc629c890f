#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plimsoll {

// Turns a reply's token pieces into text as they come. What it gives out is always valid UTF-8 and never part of a
// stop string, so it holds back an unfinished character and anything that may still become a stop string.
class ReplyText {
 public:
  // An empty stop string, or one that is not UTF-8, never matches.
  explicit ReplyText(std::vector<std::string> stop_strings);

  // The text that this piece releases.
  std::string add(std::string_view piece);
  // For a control token's spelling: a stop string may match it, but it is never released.
  std::string add_unseen(std::string_view spelling);
  // What was still held back when the reply ended; an unfinished character becomes U+FFFD.
  std::string finish();
  bool stopped() const { return stop_string_.has_value(); }
  const std::optional<std::string>& stop_string() const { return stop_string_; }

 private:
  std::string settle();
  std::string release(size_t size);

  std::vector<std::string> stop_strings_;
  std::string unfinished_character_;
  std::string held_;
  std::vector<bool> unseen_;  // for each byte that is held
  std::optional<std::string> stop_string_;
};

}  // namespace plimsoll

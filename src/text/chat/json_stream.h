#pragma once

#include <string>
#include <string_view>

namespace plimsoll {

// Passes on one JSON value as it arrives, holding back whatever could not be closed if the text ended there: a comma,
// a key, part of a number, a literal or an escape.
class JsonStream {
 public:
  // `lead` goes out before the value, and not without it.
  explicit JsonStream(std::string lead = {}) : held_(std::move(lead)) {}

  // How much of `text` belongs to the value.
  size_t add(std::string_view text, std::string& out);
  bool started() const { return started_; }
  bool done() const { return started_ && closers_.empty() && !in_string_; }
  // What makes whole all that has gone out.
  std::string closing() const;

 private:
  void add_in_string(char byte, std::string& out);
  void add_outside(char byte, std::string& out);
  void release(std::string& out);

  std::string held_;
  std::string closers_;
  size_t escape_size_ = 0;
  bool started_ = false;
  bool in_string_ = false;
  bool in_scalar_ = false;
  bool at_key_ = false;
};

// `text` as it is written between the quotes of a JSON string.
std::string json_escaped(std::string_view text);

}  // namespace plimsoll

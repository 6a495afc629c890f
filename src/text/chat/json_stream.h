#pragma once

#include <string>
#include <string_view>

namespace plimsoll {

// Finds the end of one JSON value as it arrives.
class JsonStream {
 public:
  // How much of `text` belongs to the value.
  size_t add(std::string_view text);
  bool started() const { return started_; }
  bool done() const { return started_ && depth_ == 0 && !in_string_ && !in_scalar_; }

 private:
  size_t depth_ = 0;
  bool started_ = false;
  bool in_string_ = false;
  bool in_escape_ = false;
  bool in_scalar_ = false;
};

// `text` as it is written between the quotes of a JSON string.
std::string json_escaped(std::string_view text);

}  // namespace plimsoll

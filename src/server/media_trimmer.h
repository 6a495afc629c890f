#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace plimsoll::server {

// Drops the base64 of images, sounds and PDFs from a JSON body as it arrives. No model reads them, and one screenshot
// in a history would put every later turn over the body's limit. It holds back about a kilobyte at most.
class MediaTrimmer {
 public:
  void add(std::string_view bytes, FunctionRef<void(std::string_view)> keep);

 private:
  enum class State : uint8_t { kOutside, kString, kMaybeMedia, kMedia };

  void take(char byte, std::string& kept);

  State state_ = State::kOutside;
  bool escaped_ = false;
  bool at_value_ = false;  // a colon has followed `name_`
  std::string name_;       // the start of the last string
  std::string held_;       // the start of a value that may be media
};

}  // namespace plimsoll::server

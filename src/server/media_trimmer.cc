#include "server/media_trimmer.h"

#include <algorithm>
#include <utility>

namespace plimsoll::server {
namespace {

constexpr size_t kLongestKey = 16;
constexpr size_t kSampleBytes = 1024;
constexpr size_t kSliceBytes = 4096;
constexpr std::string_view kPlaceholder = "[base64 data left out]";

bool may_hold_media(std::string_view key) {
  return key == "data" || key == "url" || key == "image_url" || key == "file_data";
}

bool is_upper(char byte) { return byte >= 'A' && byte <= 'Z'; }
bool is_lower(char byte) { return byte >= 'a' && byte <= 'z'; }
bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

// Some writers escape a slash or a plus sign.
bool is_base64(char byte) {
  return is_upper(byte) || is_lower(byte) || is_digit(byte) || byte == '+' || byte == '/' || byte == '\\';
}

// Text may lack spaces too, as a genome or a hex dump does, but then hardly has all three kinds of character.
bool is_media(std::string_view start) {
  if (start.starts_with("data:")) {
    return !start.starts_with("data:text") && start.find(";base64,") != std::string_view::npos;
  }
  return std::ranges::all_of(start, is_base64) && start.find("\\n") == std::string_view::npos &&
         std::ranges::any_of(start, is_upper) && std::ranges::any_of(start, is_lower) &&
         std::ranges::any_of(start, is_digit);
}

}  // namespace

void MediaTrimmer::add(std::string_view bytes, FunctionRef<void(std::string_view)> keep) {
  std::string kept;
  for (const char byte : bytes) {
    take(byte, kept);
    if (kept.size() >= kSliceBytes) keep(std::exchange(kept, {}));
  }
  if (!kept.empty()) keep(kept);
}

void MediaTrimmer::take(char byte, std::string& kept) {
  if (state_ == State::kOutside) {
    kept += byte;
    if (byte == '"') {
      state_ = at_value_ && may_hold_media(name_) ? State::kMaybeMedia : State::kString;
      name_.clear();
    }
    if (byte > ' ') at_value_ = byte == ':';
    return;
  }
  const bool closes = byte == '"' && !escaped_;
  escaped_ = byte == '\\' && !escaped_;
  if (closes) {
    kept += std::exchange(held_, {}) + '"';
    state_ = State::kOutside;
  } else if (state_ == State::kString) {
    kept += byte;
    if (name_.size() < kLongestKey) name_ += byte;
  } else if (state_ == State::kMaybeMedia) {
    held_ += byte;
    if (held_.size() < kSampleBytes) return;
    state_ = is_media(held_) ? State::kMedia : State::kString;
    kept += state_ == State::kMedia ? kPlaceholder : held_;
    held_.clear();
  }
}

}  // namespace plimsoll::server

#include "text/reply_text.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace plimsoll {
namespace {

constexpr std::string_view kReplacementCharacter = "\uFFFD";

// The end and the start of the stop string that ends first. Choosing by the end makes the cut the same however the text
// arrives.
std::pair<size_t, size_t> find_stop(std::string_view text, const std::vector<std::string>& stop_strings) {
  std::pair first(std::string_view::npos, std::string_view::npos);
  for (const std::string& stop : stop_strings) {
    const size_t begin = text.find(stop);
    if (begin != std::string_view::npos) first = std::min(first, std::pair(begin + stop.size(), begin));
  }
  return first;
}

// Where the longest ending of `text` that starts a stop string begins.
size_t find_possible_stop(std::string_view text, const std::vector<std::string>& stop_strings) {
  for (size_t begin = 0; begin < text.size(); ++begin) {
    const auto may_follow = [&](const std::string& stop) { return stop.starts_with(text.substr(begin)); };
    if (std::ranges::any_of(stop_strings, may_follow)) return begin;
  }
  return text.size();
}

}  // namespace

ReplyText::ReplyText(std::vector<std::string> stop_strings) : stop_strings_(std::move(stop_strings)) {
  std::erase_if(stop_strings_, [](const std::string& stop) { return stop.empty() || !is_utf8(stop); });
}

std::string ReplyText::add(std::string_view piece) {
  if (stopped()) return {};
  unfinished_character_ += piece;
  move_whole_characters(unfinished_character_, held_);
  unseen_.resize(held_.size(), false);
  return settle();
}

std::string ReplyText::add_unseen(std::string_view spelling) {
  if (stopped()) return {};
  held_ += spelling;
  unseen_.resize(held_.size(), true);
  return settle();
}

std::string ReplyText::settle() {
  const auto [end, stop] = find_stop(held_, stop_strings_);
  if (stop != std::string_view::npos) stop_string_ = held_.substr(stop, end - stop);
  return release(stopped() ? stop : find_possible_stop(held_, stop_strings_));
}

std::string ReplyText::release(size_t size) {
  std::string released;
  for (size_t i = 0; i < size; ++i) {
    if (!unseen_[i]) released += held_[i];
  }
  held_.erase(0, size);
  unseen_.erase(unseen_.begin(), unseen_.begin() + static_cast<ptrdiff_t>(size));
  return released;
}

std::string ReplyText::finish() {
  const bool cut_short = !std::exchange(unfinished_character_, {}).empty();
  const std::string released = cut_short ? add(kReplacementCharacter) : std::string();
  return stopped() ? released : released + release(held_.size());
}

}  // namespace plimsoll

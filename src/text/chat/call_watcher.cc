#include "text/chat/call_watcher.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"
#include "text/chat/call_parser.h"

namespace plimsoll {

CallWatcher::CallWatcher(const CallWatcher& other)
    : form_(other.form_),
      grammar_(other.grammar_),
      matcher_(other.matcher_ ? std::make_unique<Matcher>(*other.matcher_) : nullptr),
      held_(other.held_),
      followed_(other.followed_),
      has_failed_(other.has_failed_) {}

std::string CallWatcher::add(std::string_view text) {
  held_ += text;
  return release();
}

std::string CallWatcher::release() {
  std::string released;
  while (true) {
    if (!matcher_) {
      const FoundOpening found = find_opening(*form_, held_);
      released.append(held_, 0, found.at);
      held_.erase(0, found.at);
      if (!found.is_whole) return released;
    }
    followed_ += follow(std::string_view(held_).substr(followed_));
    if (followed_ == held_.size()) return released;
    give_up(released);
  }
}

std::string CallWatcher::finish() {
  std::string released;
  while (holds_text() && !allows_end()) {
    give_up(released);
    released += release();
  }
  return released;
}

// Another opening may lie within the text. Each begins with ASCII, so no character is split.
void CallWatcher::give_up(std::string& released) {
  released += held_[0];
  held_.erase(0, 1);
  matcher_.reset();
  followed_ = 0;
}

std::string CallWatcher::take_held() {
  matcher_.reset();
  followed_ = 0;
  return std::exchange(held_, {});
}

size_t CallWatcher::follow(std::string_view text) {
  if (!matcher_) matcher_ = std::make_unique<Matcher>(*grammar_, form_->calls_start);
  size_t size = 0;
  while (size < text.size() && matcher_->advance(text.substr(size, 1))) ++size;
  return size;
}

std::string_view CallWatcher::allowed_part(std::string_view text) {
  const std::string_view part = text.substr(0, has_failed_ ? 0 : follow(text));
  has_failed_ = has_failed_ || part.size() < text.size();
  return part.substr(0, valid_utf8_size(part));
}

}  // namespace plimsoll

#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "text/chat/reply_form.h"
#include "text/grammar/matcher.h"

namespace plimsoll {

// Models often call a tool without closing their reasoning, and also draft calls there that they do not mean. Only the
// reply's end tells which it was, so this holds back the end of the reasoning for as long as it could be calls.
class CallWatcher {
 public:
  CallWatcher(const ReplyForm& form, std::shared_ptr<const Grammar> grammar)
      : form_(&form), grammar_(std::move(grammar)) {}
  CallWatcher(const CallWatcher& other);
  CallWatcher& operator=(const CallWatcher&) = delete;
  ~CallWatcher() = default;

  // The text that has turned out to be reasoning.
  std::string add(std::string_view text);
  // The same where no more will come, so that it holds whole calls or nothing.
  std::string finish();
  bool holds_text() const { return !held_.empty(); }
  bool is_in_call() const { return matcher_ != nullptr; }
  std::string take_held();

  // For text that starts with an opening and comes in pieces: the part that the grammar of calls allows.
  std::string_view allowed_part(std::string_view text);
  bool allows_end() const { return matcher_ && !has_failed_ && matcher_->allows_end(); }

 private:
  std::string release();
  size_t follow(std::string_view text);
  void give_up(std::string& released);

  const ReplyForm* form_;
  std::shared_ptr<const Grammar> grammar_;
  std::unique_ptr<Matcher> matcher_;  // while `held_` starts with an opening
  std::string held_;
  size_t followed_ = 0;  // of `held_`
  bool has_failed_ = false;
};

}  // namespace plimsoll

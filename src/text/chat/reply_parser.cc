#include "plimsoll/reply_parser.h"

#include <algorithm>
#include <utility>

#include "text/chat/call_parser.h"
#include "text/chat/call_watcher.h"
#include "text/chat/channels.h"
#include "text/chat/reply_form.h"
#include "text/reply_text.h"

namespace plimsoll {
namespace {

using Kind = ReplyEvent::Kind;

size_t leading_space(std::string_view text) { return std::min(text.find_first_not_of(kWhiteSpace), text.size()); }
std::string_view without_trailing_space(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

}  // namespace

struct ReplyParser::Parts {
  enum class Place : uint8_t {
    kStart,
    kHeader,
    kReasoningStart,
    kReasoning,
    kAfterDraft,  // reasoning that ends in whole calls has been closed
    kAnswerStart,
    kAnswer,
    kCalls,
  };

  Parts(ReplyForm reply_form, std::shared_ptr<const Grammar> grammar)
      : answer(std::move(reply_form.stop)),
        shared_form(std::make_shared<const ReplyForm>(std::move(reply_form))),
        place(first_place()) {
    if (form.calls_start != kDeadState) watcher.emplace(form, std::move(grammar));
    if (form.answer == Answer::kText) before_answer = "\n";
    if (form.answer == Answer::kJson) before_answer = kWhiteSpace;
  }

  Place first_place() const {
    if (form.answer_is_open) return Place::kAnswer;
    if (form.channels != nullptr) return Place::kHeader;
    return form.reasoning == Reasoning::kOpen ? Place::kReasoningStart : Place::kStart;
  }

  void read(std::string_view more, std::vector<ReplyEvent>& events) {
    if (answer.stopped()) return;
    text += more;
    while (step(events)) {
    }
  }

  // False when it needs more text.
  bool step(std::vector<ReplyEvent>& events) {
    switch (place) {
      case Place::kStart:
        return look_for_reasoning();
      case Place::kHeader:
        return read_header();
      case Place::kReasoningStart:
        text.erase(0, leading_space(text));
        if (!text.empty()) place = Place::kReasoning;
        return !text.empty();
      case Place::kReasoning:
        return read_reasoning(events);
      case Place::kAfterDraft:
        return leave_draft(events);
      case Place::kAnswerStart:
        return look_for_calls();
      case Place::kAnswer:
        return form.channels != nullptr && form.answer == Answer::kFree ? read_message(events) : read_answer(events);
      case Place::kCalls:
        if (calls) calls->add(checks_calls && watcher ? watcher->allowed_part(text) : text, events);
        text.clear();
    }
    return false;
  }

  // White space is part of an answer that is held to a pattern.
  size_t space_before_marker() const {
    return form.answer == Answer::kFree || form.answer == Answer::kJson ? leading_space(text) : 0;
  }

  bool look_for_reasoning() {
    const size_t space = space_before_marker();
    const SyntaxMatch match = form.reasoning == Reasoning::kNone
                                  ? SyntaxMatch()
                                  : match_syntax(std::string_view(text).substr(space), form.reasoning_syntax->open);
    if (match.undecided) return false;
    if (match.size) text.erase(0, space + *match.size);
    place = match.size ? Place::kReasoningStart : Place::kAnswerStart;
    return true;
  }

  bool read_header() {
    const std::optional<ChannelHeader> header = read_channel_header(*form.channels, text);
    if (!header) return false;
    if (!header->tool.empty() && form.calls != nullptr) {
      text.replace(0, header->size - header->size_of_end, std::string(form.calls->open) + header->tool);
      return open_calls(0);
    }
    text.replace(0, header->size, has_answered && !header->is_reasoning ? "\n\n" : "");
    place = header->is_reasoning ? Place::kReasoningStart : Place::kAnswerStart;
    return true;
  }

  bool read_message(std::vector<ReplyEvent>& events) {
    const size_t size = size_before(text, form.channels->end_of_message);
    add_event(Kind::kAnswer, answer.add(std::string_view(text).substr(0, size)), events);
    const bool ends = text.size() >= size + form.channels->end_of_message.size() && !answer.stopped();
    text.erase(0, size);
    if (!ends) return false;
    add_event(Kind::kAnswer, answer.finish(), events);
    has_answered = true;
    place = Place::kHeader;
    return true;
  }

  bool read_reasoning(std::vector<ReplyEvent>& events) {
    const std::string_view close =
        form.channels != nullptr ? form.channels->end_of_message : form.reasoning_syntax->close;
    const size_t size = size_before(text, close);
    const std::string_view part = std::string_view(text).substr(0, size);
    add_reasoning(watcher ? watcher->add(part) : std::string(part), events);
    const bool ends = text.size() >= size + close.size();
    text.erase(0, ends ? size + close.size() : size);
    if (!ends) return false;
    place = form.channels != nullptr ? Place::kHeader : Place::kAnswerStart;
    if (form.answer == Answer::kFree && form.channels == nullptr) before_answer = kWhiteSpace;
    if (!watcher) {
      after_reasoning.clear();
      return true;
    }
    // The grammar can take an unfinished draft's string to go on, and so let any text through.
    checks_calls = watcher->is_in_call() && !watcher->allows_end();
    add_reasoning(watcher->finish(), events);
    if (watcher->holds_text()) place = Place::kAfterDraft;
    return true;
  }

  void add_reasoning(std::string_view more, std::vector<ReplyEvent>& events) {
    after_reasoning += more;
    const size_t size = without_trailing_space(after_reasoning).size();
    add_event(Kind::kReasoning, std::string_view(after_reasoning).substr(0, size), events);
    after_reasoning.erase(0, size);
  }

  bool leave_draft(std::vector<ReplyEvent>& events) {
    if (leading_space(text) == text.size()) return false;
    if (watcher) add_reasoning(watcher->take_held(), events);
    place = Place::kAnswerStart;
    return true;
  }

  // Calls that are the last thing in the reasoning are meant if the model then ends its turn.
  void finish_reasoning(std::vector<ReplyEvent>& events) {
    if (!watcher) return add_reasoning(text, events);
    if (place != Place::kAfterDraft) add_reasoning(watcher->add(text), events);
    add_reasoning(watcher->finish(), events);
    text = watcher->take_held();
    if (!turn_ended || text.empty()) return add_reasoning(text, events);
    reasoning_tokens = reasoning_tokens_before_calls;
    checks_calls = false;
    open_calls(0);
    step(events);
  }

  bool look_for_calls() {
    text.erase(0, text.find_first_not_of(before_answer));
    if (text.empty()) return false;
    if (form.channels == nullptr) {
      const size_t space = space_before_marker();
      const SyntaxMatch match = match_opening(form, std::string_view(text).substr(space), true);
      if (match.undecided) return false;
      if (match.size) return open_calls(space);
    }
    place = Place::kAnswer;
    return true;
  }

  std::string_view closing() const {
    return form.channels != nullptr && form.channels->closes_answer ? form.channels->end_of_message : "";
  }

  // An answer that is held to a form may contain the end of a message, so only the last thing in the reply closes it.
  size_t size_before_closing() const {
    if (closing().empty()) return text.size();
    const size_t last = text.rfind(closing()[0]);
    return last != std::string::npos && closing().starts_with(text.substr(last)) ? last : text.size();
  }

  bool read_answer(std::vector<ReplyEvent>& events) {
    if (form.calls == nullptr || form.answer != Answer::kFree) {
      const size_t size = size_before_closing();
      add_event(Kind::kAnswer, answer.add(std::string_view(text).substr(0, size)), events);
      text.erase(0, size);
      return false;
    }
    const FoundOpening opening = find_opening(form, text);
    const std::string_view settled = without_trailing_space(std::string_view(text).substr(0, opening.at));
    add_event(Kind::kAnswer, answer.add(settled), events);
    if (!opening.is_whole || answer.stopped()) {
      text.erase(0, settled.size());
      return false;
    }
    add_event(Kind::kAnswer, answer.finish(), events);
    return open_calls(opening.at);
  }

  bool open_calls(size_t at) {
    text.erase(0, at);
    calls.emplace(form);
    place = Place::kCalls;
    return true;
  }

  bool is_reasoning() const { return place == Place::kReasoningStart || place == Place::kReasoning; }

  ReplyText characters{{}};
  ReplyText answer;
  std::shared_ptr<const ReplyForm> shared_form;  // copies of the parser share it
  const ReplyForm& form = *shared_form;
  std::optional<CallWatcher> watcher;
  std::optional<CallParser> calls;
  std::string text;                // not yet read
  std::string after_reasoning;     // white space, which counts only if more reasoning follows
  std::string_view before_answer;  // the bytes that are left out there
  Place place;
  bool has_answered = false;  // in an earlier message
  bool checks_calls = false;
  bool turn_ended = false;
  uint32_t reasoning_tokens = 0;
  uint32_t reasoning_tokens_before_calls = 0;
};

ReplyParser make_reply_parser(ReplyForm form, std::shared_ptr<const Grammar> grammar) {
  return ReplyParser(std::make_unique<ReplyParser::Parts>(std::move(form), std::move(grammar)));
}

ReplyParser::ReplyParser(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
ReplyParser::ReplyParser(const ReplyParser& other) : parts_(std::make_unique<Parts>(*other.parts_)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyEvent> ReplyParser::add(const ReplyToken& token) {
  std::vector<ReplyEvent> events;
  Parts& parts = *parts_;
  const bool was_reasoning = parts.is_reasoning();
  parts.turn_ended = parts.form.ends_reply(token.token);
  parts.read(parts.characters.add(parts.form.structure.text(token.token, token.bytes)), events);
  if (was_reasoning || parts.is_reasoning()) ++parts.reasoning_tokens;
  if (parts.watcher && !parts.watcher->holds_text() && parts.text.empty()) {
    parts.reasoning_tokens_before_calls = parts.reasoning_tokens;
  }
  return events;
}

std::vector<ReplyEvent> ReplyParser::finish() {
  std::vector<ReplyEvent> events;
  Parts& parts = *parts_;
  parts.read(parts.characters.finish(), events);
  if (parts.is_reasoning() || parts.place == Parts::Place::kAfterDraft) {
    parts.finish_reasoning(events);
  } else if (!parts.calls && parts.place != Parts::Place::kHeader) {
    if (parts.text != parts.closing()) add_event(Kind::kAnswer, parts.answer.add(parts.text), events);
    add_event(Kind::kAnswer, parts.answer.finish(), events);
  }
  const bool is_checked = !parts.checks_calls || (parts.watcher && parts.watcher->allows_end());
  if (parts.calls) parts.calls->finish(parts.turn_ended && is_checked, events);
  parts.watcher.reset();  // and with it the grammar, which is planned for only while the reply runs
  return events;
}

std::optional<std::string> ReplyParser::stop_string() const { return parts_->answer.stop_string(); }
uint32_t ReplyParser::calls() const { return parts_->calls ? parts_->calls->calls() : 0; }
uint32_t ReplyParser::reasoning_tokens() const { return parts_->reasoning_tokens; }

}  // namespace plimsoll

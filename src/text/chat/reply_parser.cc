#include "text/chat/reply_parser.h"

#include <algorithm>
#include <utility>

#include "text/chat/call_parser.h"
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
  enum class Place : uint8_t { kStart, kHeader, kReasoningStart, kReasoning, kAnswerStart, kAnswer, kCalls };

  explicit Parts(ReplyForm reply_form)
      : form(std::move(reply_form)),
        answer(std::move(form.stop)),
        place(first_place()),
        trims_answer(form.json_answer) {}

  Place first_place() const {
    if (form.in_channels) return form.answer_is_open ? Place::kAnswer : Place::kHeader;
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
      case Place::kAnswerStart:
        return look_for_calls();
      case Place::kAnswer:
        return form.in_channels && !form.json_answer ? read_message(events) : read_answer(events);
      case Place::kCalls:
        if (calls) calls->add(std::exchange(text, {}), events);
    }
    return false;
  }

  SyntaxMatch match_after_space(std::string_view marker) const { return match_syntax(text, "~" + std::string(marker)); }

  bool look_for_reasoning() {
    const SyntaxMatch match = form.reasoning == Reasoning::kNone ? SyntaxMatch() : match_after_space(kOpenReasoning);
    if (match.undecided) return false;
    text.erase(0, match.size.value_or(0));
    place = match.size ? Place::kReasoningStart : Place::kAnswerStart;
    return true;
  }

  bool read_header() {
    const size_t size = text.find(kEndOfHeader);
    if (size == std::string::npos) return false;
    const ChannelHeader header = read_channel_header(std::string_view(text).substr(0, size));
    if (!header.tool.empty() && form.calls != nullptr) {
      text.replace(0, size, header.tool);
      return open_calls(0);
    }
    text.replace(0, size + kEndOfHeader.size(), has_answered && !header.is_reasoning ? "\n\n" : "");
    place = header.is_reasoning ? Place::kReasoningStart : Place::kAnswerStart;
    return true;
  }

  bool read_message(std::vector<ReplyEvent>& events) {
    const size_t size = size_before(text, kEndOfMessage);
    add_event(Kind::kAnswer, answer.add(std::string_view(text).substr(0, size)), events);
    const bool ends = text.size() >= size + kEndOfMessage.size() && !answer.stopped();
    text.erase(0, size);
    if (!ends) return false;
    add_event(Kind::kAnswer, answer.finish(), events);
    has_answered = true;
    place = Place::kHeader;
    return true;
  }

  bool read_reasoning(std::vector<ReplyEvent>& events) {
    const std::string_view close = form.in_channels ? kEndOfMessage : kCloseReasoning;
    const size_t size = size_before(text, close);
    const std::string_view settled = without_trailing_space(std::string_view(text).substr(0, size));
    add_event(Kind::kReasoning, settled, events);
    const bool ends = text.size() >= size + close.size();
    text.erase(0, ends ? size + close.size() : settled.size());
    if (ends) place = form.in_channels ? Place::kHeader : Place::kAnswerStart;
    trims_answer |= !form.in_channels;
    return ends;
  }

  bool look_for_calls() {
    if (trims_answer) text.erase(0, leading_space(text));
    if (text.empty()) return false;
    if (form.calls != nullptr && !form.in_channels) {
      for (const std::string_view open : {form.calls->open, form.calls->other_open}) {
        const SyntaxMatch match = open.empty() ? SyntaxMatch() : match_after_space(open);
        if (match.undecided) return false;
        if (match.size) return open_calls(*match.size);
      }
    }
    place = Place::kAnswer;
    return true;
  }

  bool read_answer(std::vector<ReplyEvent>& events) {
    if (form.calls == nullptr || form.calls->opens_only_first || form.json_answer) {
      add_event(Kind::kAnswer, answer.add(std::exchange(text, {})), events);
      return false;
    }
    const size_t size = size_before(text, form.calls->open);
    const std::string_view settled = without_trailing_space(std::string_view(text).substr(0, size));
    add_event(Kind::kAnswer, answer.add(settled), events);
    if (text.size() < size + form.calls->open.size() || answer.stopped()) {
      text.erase(0, settled.size());
      return false;
    }
    add_event(Kind::kAnswer, answer.finish(), events);
    return open_calls(size + form.calls->open.size());
  }

  bool open_calls(size_t size) {
    text.erase(0, size);
    calls.emplace(*form.calls, std::move(form.parameter_types));
    place = Place::kCalls;
    return true;
  }

  bool is_reasoning() const { return place == Place::kReasoningStart || place == Place::kReasoning; }

  ReplyForm form;
  ReplyText characters{{}};
  ReplyText answer;
  std::optional<CallParser> calls;
  std::string text;  // not yet read
  Place place;
  bool trims_answer;
  bool has_answered = false;  // in an earlier message
  uint32_t reasoning_tokens = 0;
};

ReplyParser make_reply_parser(ReplyForm form) {
  return ReplyParser(std::make_unique<ReplyParser::Parts>(std::move(form)));
}

ReplyParser::ReplyParser(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
ReplyParser::ReplyParser(const ReplyParser& other) : parts_(std::make_unique<Parts>(*other.parts_)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyEvent> ReplyParser::add(const ReplyToken& token) {
  std::vector<ReplyEvent> events;
  const bool was_reasoning = parts_->is_reasoning();
  parts_->read(parts_->characters.add(parts_->form.structure.text(token.token, token.bytes)), events);
  if (was_reasoning || parts_->is_reasoning()) ++parts_->reasoning_tokens;
  return events;
}

std::vector<ReplyEvent> ReplyParser::finish() {
  std::vector<ReplyEvent> events;
  Parts& parts = *parts_;
  parts.read(parts.characters.finish(), events);
  if (parts.calls) {
    parts.calls->finish(events);
  } else if (parts.is_reasoning()) {
    add_event(Kind::kReasoning, without_trailing_space(parts.text), events);
  } else if (parts.place != Parts::Place::kHeader) {
    add_event(Kind::kAnswer, parts.answer.add(parts.text), events);
    add_event(Kind::kAnswer, parts.answer.finish(), events);
  }
  return events;
}

std::optional<std::string> ReplyParser::stop_string() const { return parts_->answer.stop_string(); }
uint32_t ReplyParser::calls() const { return parts_->calls ? parts_->calls->calls() : 0; }
uint32_t ReplyParser::reasoning_tokens() const { return parts_->reasoning_tokens; }

}  // namespace plimsoll

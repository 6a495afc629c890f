#include "text/chat/call_parser.h"

#include <algorithm>
#include <utility>

#include "text/chat/json_text.h"

namespace plimsoll {
namespace {

using Kind = ReplyEvent::Kind;

SyntaxMatch match_text(std::string_view text, std::string_view wanted) {
  if (text.starts_with(wanted)) return {.size = wanted.size()};
  return {.undecided = wanted.starts_with(text)};
}

SyntaxMatch match_one_opening(const ReplyForm& form, const CallOpening& opening, std::string_view text) {
  const SyntaxMatch match = match_text(text, opening.text);
  if (!match.size || !opening.is_bare) return match;
  bool undecided = false;
  for (const CallableTool& tool : form.tools) {
    const SyntaxMatch name = match_text(text.substr(*match.size), tool.name() + form.calls->after_name[0]);
    if (name.size) return match;
    undecided = undecided || name.undecided;
  }
  return {.undecided = undecided};
}

}  // namespace

void add_event(Kind kind, std::string_view text, std::vector<ReplyEvent>& events) {
  if (text.empty()) return;
  if (events.empty() || events.back().kind != kind) events.push_back({kind});
  events.back().text += text;
}

size_t size_before(std::string_view text, std::string_view marker) {
  for (size_t at = text.find(marker[0]); at != std::string_view::npos; at = text.find(marker[0], at + 1)) {
    if (marker.starts_with(text.substr(at, marker.size()))) return at;
  }
  return text.size();
}

SyntaxMatch match_opening(const ReplyForm& form, std::string_view text, bool is_first) {
  bool undecided = false;
  for (const CallOpening& opening : form.openings) {
    if (opening.only_first && !is_first) continue;
    const SyntaxMatch match = match_one_opening(form, opening, text);
    if (match.size) return match;
    undecided = undecided || match.undecided;
  }
  return {.undecided = undecided};
}

FoundOpening find_opening(const ReplyForm& form, std::string_view text) {
  for (size_t at = 0; at < text.size(); ++at) {
    const SyntaxMatch match = match_opening(form, text.substr(at), false);
    if (match.size || match.undecided) return {at, match.size.has_value()};
  }
  return {text.size()};
}

void CallParser::add(std::string_view text, std::vector<ReplyEvent>& events) {
  text_ += text;
  while (step(events)) {
  }
}

bool CallParser::step(std::vector<ReplyEvent>& events) {
  switch (place_) {
    case Place::kOpening:
      return read_opening();
    case Place::kHead:
      return skip(syntax_->head, Place::kName);
    case Place::kName:
      return read_name(events);
    case Place::kJson:
      return syntax_->notation == Notation::kJson ? read_json(events) : read_bare_keys(events);
    case Place::kKey:
      return read_key(events);
    case Place::kString:
      return read_string(events);
    case Place::kStringOrJson:
      return read_string_or_json(events);
    case Place::kValueClose:
      return skip("~" + std::string(syntax_->value_close), Place::kKey);
    case Place::kBetween:
      return skip(std::string(syntax_->tail).append(syntax_->again).append(syntax_->head), Place::kName);
  }
  return false;
}

bool CallParser::skip(std::string_view pattern, Place next) {
  const SyntaxMatch match = match_syntax(text_, pattern);
  if (!match.size) return false;
  text_.erase(0, *match.size);
  place_ = next;
  return true;
}

bool CallParser::read_opening() {
  const auto opening =
      std::ranges::find_if(form_->openings, [&](const auto& it) { return text_.starts_with(it.text); });
  if (opening == form_->openings.end()) return false;
  text_.erase(0, opening->text.size());
  place_ = opening->is_bare ? Place::kName : Place::kHead;
  return true;
}

bool CallParser::read_name(std::vector<ReplyEvent>& events) {
  for (const CallableTool& tool : form_->tools) {
    if (!text_.starts_with(tool.name())) continue;
    const std::string_view rest = std::string_view(text_).substr(tool.name().size());
    const bool may_go_on = syntax_->after_name.empty() &&
                           (syntax_->tagged() ? rest.empty() || is_name_byte(rest[0]) : !rest.starts_with('{'));
    const SyntaxMatch after = match_after_name(rest, *syntax_, tool.name());
    if (may_go_on || !after.size) continue;
    text_.erase(0, tool.name().size() + *after.size);
    begin_call(tool, events);
    return true;
  }
  return false;
}

void CallParser::begin_call(const CallableTool& tool, std::vector<ReplyEvent>& events) {
  events.push_back({Kind::kCallStart, tool.name()});
  tool_ = &tool;
  has_member_ = false;
  json_ = JsonStream();
  place_ = syntax_->tagged() ? Place::kKey : Place::kJson;
  if (syntax_->tagged()) add_event(Kind::kArguments, "{", events);
}

bool CallParser::read_json(std::vector<ReplyEvent>& events) {
  const size_t size = json_.add(text_);
  add_event(Kind::kArguments, std::string_view(text_).substr(0, size), events);
  text_.erase(0, size);
  if (!json_.done()) return false;
  place_ = Place::kValueClose;
  if (!syntax_->tagged()) end_call(events);
  return true;
}

bool CallParser::read_bare_keys(std::vector<ReplyEvent>& events) {
  size_t size = 0;
  while (size < text_.size() && !json_.done()) {
    const std::string json = bare_keys_.add(text_[size++]);
    json_.add(json);
    add_event(Kind::kArguments, json, events);
  }
  text_.erase(0, size);
  if (!json_.done()) return false;
  end_call(events);
  return true;
}

// Whatever is no further key closes the call, or begins the next one.
bool CallParser::read_key(std::vector<ReplyEvent>& events) {
  const SyntaxMatch open = match_syntax(text_, syntax_->key_open);
  if (open.undecided) return false;
  if (!open.size) {
    end_call(events);
    return true;
  }
  const std::string rest = text_.substr(*open.size);
  const size_t size = rest.find(syntax_->key_close[0]);
  if (size == std::string::npos) return false;
  for (const bool marked : {false, true}) {
    const std::string_view close = marked ? syntax_->string_key_close : syntax_->key_close;
    const SyntaxMatch match = match_syntax(rest.substr(size), std::string(close).append(syntax_->padding));
    if (close.empty() || !match.size) continue;
    text_ = rest.substr(size + *match.size);
    begin_value(rest.substr(0, size), marked, events);
    return true;
  }
  return false;
}

void CallParser::begin_value(const std::string& key, bool marked_as_string, std::vector<ReplyEvent>& events) {
  lead_ = (std::exchange(has_member_, true) ? ", \"" : "\"") + json_escaped(key) + "\": ";
  value_types_ = tool_->types_of(key);
  if (!syntax_->string_key_close.empty()) value_types_ = marked_as_string ? kStringType : kAnyType & ~kStringType;

  if (value_types_ == kStringType) {
    add_event(Kind::kArguments, lead_ + '"', events);
    place_ = Place::kString;
  } else {
    json_ = JsonStream();
    place_ = (value_types_ & kStringType) != 0 ? Place::kStringOrJson : Place::kJson;
    if (place_ == Place::kJson) add_event(Kind::kArguments, lead_, events);
  }
}

bool CallParser::read_string(std::vector<ReplyEvent>& events) {
  const size_t size = size_before(text_, syntax_->value_close);
  std::string_view value = std::string_view(text_).substr(0, size);
  if (value.ends_with(syntax_->padding)) value.remove_suffix(syntax_->padding.size());
  add_event(Kind::kArguments, json_escaped(value), events);
  const bool ends = text_.size() >= size + syntax_->value_close.size();
  text_.erase(0, ends ? size : value.size());
  if (!ends) return false;
  add_event(Kind::kArguments, "\"", events);
  place_ = Place::kValueClose;
  return true;
}

// Only its whole text shows whether it is a string.
bool CallParser::read_string_or_json(std::vector<ReplyEvent>& events) {
  const size_t size = text_.find(syntax_->value_close);
  if (size == std::string::npos) return false;
  std::string_view value = std::string_view(text_).substr(0, size);
  if (value.ends_with(syntax_->padding)) value.remove_suffix(syntax_->padding.size());
  const bool is_json = (json_type_of_text(value).value_or(0) & value_types_ & ~kStringType) != 0;
  add_event(Kind::kArguments, lead_ + (is_json ? std::string(value) : '"' + json_escaped(value) + '"'), events);
  text_.erase(0, size);
  place_ = Place::kValueClose;
  return true;
}

void CallParser::end_call(std::vector<ReplyEvent>& events) {
  if (syntax_->tagged()) add_event(Kind::kArguments, "}", events);
  events.push_back({Kind::kCallEnd});
  ++calls_;
  tool_ = nullptr;
  place_ = Place::kBetween;
}

void CallParser::finish(bool turn_ended, std::vector<ReplyEvent>& events) {
  if (turn_ended && place_ == Place::kName) add("\n", events);
  if (turn_ended && place_ == Place::kKey && text_.find_first_not_of(kWhiteSpace) == std::string::npos)
    end_call(events);
  // Clients take empty arguments for an empty object, so a cut call has at least its opening brace.
  if (tool_ != nullptr && !syntax_->tagged() && !json_.started()) add_event(Kind::kArguments, "{", events);
}

}  // namespace plimsoll

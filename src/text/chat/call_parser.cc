#include "text/chat/call_parser.h"

#include <algorithm>
#include <utility>

#include "text/chat/json_text.h"

namespace plimsoll {
namespace {

using Kind = ReplyEvent::Kind;

// Nothing while the name may go on.
std::optional<size_t> name_size(std::string_view text) {
  const auto* end = std::ranges::find_if_not(text, is_name_byte);
  return end == text.end() ? std::nullopt : std::optional<size_t>(end - text.begin());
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

void CallParser::add(std::string_view text, std::vector<ReplyEvent>& events) {
  text_ += text;
  while (step(events)) {
  }
}

bool CallParser::step(std::vector<ReplyEvent>& events) {
  switch (place_) {
    case Place::kHead:
      return skip(syntax_->head, Place::kName);
    case Place::kName:
      return read_name(events);
    case Place::kJson:
      return read_json(events);
    case Place::kKey:
      return read_key(events);
    case Place::kString:
      return read_string(events);
    case Place::kStringOrJson:
      return read_string_or_json(events);
    case Place::kValueClose:
      return skip("~" + std::string(syntax_->value_close), Place::kKey);
    case Place::kTail:
      return skip(syntax_->tail, Place::kAgain);
    case Place::kAgain:
      return skip(syntax_->again, Place::kHead);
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

bool CallParser::read_name(std::vector<ReplyEvent>& events) {
  const std::optional<size_t> size = name_size(text_);
  const SyntaxMatch after = size ? match_syntax(text_.substr(*size), syntax_->after_name) : SyntaxMatch();
  if (!size || !after.size) return false;
  tool_ = text_.substr(0, *size);
  text_.erase(0, *size + *after.size);
  events.push_back({Kind::kCallStart, tool_});
  ++calls_;
  in_call_ = true;
  has_member_ = false;
  json_ = JsonStream();
  place_ = syntax_->tagged() ? Place::kKey : Place::kJson;
  if (syntax_->tagged()) add_event(Kind::kArguments, "{", events);
  return true;
}

bool CallParser::read_json(std::vector<ReplyEvent>& events) {
  std::string out;
  text_.erase(0, json_.add(text_, out));
  add_event(Kind::kArguments, out, events);
  if (!json_.done()) return false;
  if (!syntax_->tagged()) end_call(events);
  place_ = syntax_->tagged() ? Place::kValueClose : Place::kTail;
  return true;
}

bool CallParser::read_key(std::vector<ReplyEvent>& events) {
  if (skip(syntax_->tail, Place::kAgain)) {
    end_call(events);
    return true;
  }
  const SyntaxMatch open = match_syntax(text_, syntax_->key_open);
  if (!open.size) return false;
  const std::string rest = text_.substr(*open.size);
  const std::optional<size_t> size = name_size(rest);
  if (!size) return false;
  for (const bool marked : {false, true}) {
    const std::string_view close = marked ? syntax_->string_key_close : syntax_->key_close;
    const SyntaxMatch match = match_syntax(rest.substr(*size), std::string(close).append(syntax_->padding));
    if (close.empty() || !match.size) continue;
    text_ = rest.substr(*size + *match.size);
    begin_value(rest.substr(0, *size), marked, events);
    return true;
  }
  return false;
}

void CallParser::begin_value(const std::string& key, bool marked_as_string, std::vector<ReplyEvent>& events) {
  lead_ = (std::exchange(has_member_, true) ? ", \"" : "\"") + key + "\": ";
  auto listed = types_.find({tool_, key});
  if (listed == types_.end()) listed = types_.find({tool_, ""});
  value_types_ = listed == types_.end() ? kStringType : listed->second;
  if (!syntax_->string_key_close.empty()) value_types_ = marked_as_string ? kStringType : kAnyType & ~kStringType;

  if (value_types_ == kStringType) {
    add_event(Kind::kArguments, lead_ + '"', events);
    place_ = Place::kString;
  } else {
    json_ = JsonStream(lead_);
    place_ = (value_types_ & kStringType) != 0 ? Place::kStringOrJson : Place::kJson;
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
  if (place_ == Place::kString) add_event(Kind::kArguments, "\"", events);
  if (place_ == Place::kJson) add_event(Kind::kArguments, json_.closing(), events);
  if (syntax_->tagged() || !json_.started()) add_event(Kind::kArguments, syntax_->tagged() ? "}" : "{}", events);
  events.push_back({Kind::kCallEnd});
  in_call_ = false;
}

void CallParser::finish(std::vector<ReplyEvent>& events) {
  if (in_call_) end_call(events);
}

}  // namespace plimsoll

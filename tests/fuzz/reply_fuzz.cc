// Compiles a client's schema, and takes apart whatever reply its grammar lets a model write.
//
// The input is a byte for the syntax of calls, a byte of switches, the schema, a line break, and the reply.
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/errors.h"
#include "base/utf8.h"
#include "fuzz/fuzz_target.h"
#include "text/chat/channels.h"
#include "text/chat/reply_grammar.h"
#include "text/grammar/matcher.h"

namespace plimsoll {
namespace {

using Kind = ReplyEvent::Kind;
using Events = std::vector<ReplyEvent>;

constexpr Token kEndOfTurn = 1;

// Neighbours of one kind are joined.
Events parse_in_pieces(ReplyParser parser, std::string_view reply, size_t piece_bytes, bool ends_turn) {
  Events joined;
  const auto take = [&](const Events& events) {
    for (const ReplyEvent& event : events) {
      CHECK(is_utf8(event.text) && event.text.empty() == (event.kind == Kind::kCallEnd));
      if (joined.empty() || joined.back().kind != event.kind) joined.push_back({event.kind});
      joined.back().text += event.text;
    }
  };
  for (size_t at = 0; at < reply.size(); at += piece_bytes) take(parser.add({.bytes = reply.substr(at, piece_bytes)}));
  if (ends_turn) take(parser.add({.token = kEndOfTurn}));
  take(parser.finish());
  return joined;
}

bool is_json(const std::string& text) { return nlohmann::json::accept(text); }

void check_calls(const Events& events) {
  for (size_t i = 0; i < events.size(); ++i) {
    if (events[i].kind != Kind::kCallStart) continue;
    CHECK(events[i].text == "find" || events[i].text == "find_all");
    CHECK(events.at(i + 1).kind == Kind::kArguments && events[i + 1].text.starts_with('{'));
    const bool is_cut = i + 2 == events.size();
    CHECK(is_cut ? !is_json(events[i + 1].text) : events[i + 2].kind == Kind::kCallEnd && is_json(events[i + 1].text));
  }
}

void reply(std::string_view input) {
  const size_t kind = take_byte(input) % (call_syntaxes().size() + channel_formats().size());
  const ChannelFormat* channels =
      kind < call_syntaxes().size() ? nullptr : &channel_formats()[kind - call_syntaxes().size()];
  const CallSyntax& syntax = channels != nullptr ? channels->calls : call_syntaxes()[kind];
  const uint8_t switches = take_byte(input);
  const std::string schema(take_until(input, "\n"));
  ReplyForm form{.reasoning = static_cast<Reasoning>(std::min(switches & 3, 2)),
                 .reasoning_syntax = &reasoning_syntaxes()[syntax.notation == Notation::kJson ? (switches & 3) / 3 : 2],
                 .answer = (switches & 4) != 0 ? Answer::kJson : Answer::kFree,
                 .channels = channels,
                 .ends_reply = [](Token token) { return token == kEndOfTurn; }};
  Conversation conversation{.parallel_calls = (switches & 8) == 0};
  if (form.answer == Answer::kJson) {
    conversation.response_schema = schema;
  } else {
    conversation.tools = {{"find", "", schema}, {"find_all", "", ""}};
    conversation.tool_choice = (switches & 16) != 0 ? ToolChoice::kRequired : ToolChoice::kAuto;
    form.calls = &syntax;
    if ((switches & 32) != 0) form.stop = {"END!"};
  }
  Result<Grammar> made = make_reply_grammar(conversation, syntax, form);
  if (!made.ok()) return CHECK(made.error().kind == ErrorKind::kBadUsage);
  const auto grammar = std::make_shared<const Grammar>(*std::move(made));

  const auto matcher = std::make_unique<Matcher>(*grammar);
  std::string allowed;
  for (const char& byte : input) {
    if (matcher->advance(std::string_view(&byte, 1))) allowed += byte;
  }
  const ReplyParser parser = make_reply_parser(form, grammar);
  const Events events = parse_in_pieces(parser, allowed, 1, matcher->allows_end());
  CHECK(events == parse_in_pieces(parser, allowed, 2 + switches / 64 * 7, matcher->allows_end()));
  check_calls(events);
  if (form.answer == Answer::kJson && matcher->allows_end()) {
    CHECK(!events.empty() && events.back().kind == Kind::kAnswer && is_json(events.back().text));
  }
}

}  // namespace
}  // namespace plimsoll

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  plimsoll::reply(plimsoll::as_text(data, size));
  return 0;
}

#include "reason/trace_text.h"

#include "reason/problem.h"

namespace plimsoll {

void replay(const Problem& problem, const Trace& trace, FunctionRef<bool(const ReplyToken&)> take) {
  const Vocabulary& vocabulary = problem.parts().model.vocabulary();
  for (size_t i = 0; i < trace.tokens.size(); ++i) {
    const bool ends_turn = trace.finish == Finish::kEndOfTurn && i + 1 == trace.tokens.size();
    std::string_view piece = ends_turn ? std::string_view() : vocabulary.piece(trace.tokens[i]);
    if (i == 0 && vocabulary.adds_space_prefix() && piece.starts_with(' ')) piece.remove_prefix(1);
    if (!take({trace.tokens[i], piece})) return;
  }
}

TraceText text_of(const Problem& problem, const Trace& trace) {
  TraceText text;
  const auto record = [&](const std::vector<ReplyEvent>& events) {
    for (const ReplyEvent& event : events) {
      (event.kind == ReplyEvent::Kind::kReasoning ? text.reasoning : text.reply) += event.text;
    }
    return true;
  };
  ReplyParser parser = problem.parts().parser;
  replay(problem, trace, [&](const ReplyToken& token) { return record(parser.add(token)); });
  record(parser.finish());
  return text;
}

}  // namespace plimsoll

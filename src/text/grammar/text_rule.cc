#include "text/grammar/text_rule.h"

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "text/grammar/regex_rule.h"

namespace plimsoll {
namespace {

constexpr uint32_t kEndless = UINT32_MAX;

using Classes = std::bitset<256>;

// Leaves out every move after which the text could not end, or not at an allowed length.
class Emitter {
 public:
  Emitter(GrammarBuilder& builder, const Automaton& automaton, CountRange length, Quoting quoting, SchemaBudget& budget)
      : builder_(builder),
        automaton_(automaton),
        length_(length & automaton.length),
        quoting_(quoting),
        budget_(budget) {
    const CharSet writable =
        quoting == Quoting::kJson ? CharSet::ranges(U"\b\n\f\r \uD7FF\uE000\U0010FFFF") : ~CharSet(0xD800, 0xDFFF);
    for (size_t i = 0; i < automaton.classes.size(); ++i) writable_[i] = !(automaton.classes[i] & writable).empty();
  }

  StateId emit() {
    measure();
    const uint16_t start = Automaton::kStart;
    if (length_.empty() || shortest_[start] == kEndless || shortest_[start] > length_.most.value_or(kEndless) ||
        longest_[start] < length_.least) {
      return kDeadState;
    }
    if (length_.least <= shortest_[start]) length_.least = 0;
    if (length_.most >= longest_[start]) length_.most.reset();
    const std::string_view quote = quoting_ == Quoting::kJson ? "\"" : "";
    const StateId end = builder_.enough(length_, builder_.literal(quote, kReturnState));
    for (size_t state = automaton_.size(); state-- > start && !builder_.full() && !budget_.exceeded();) {
      if (shortest_[state] == kEndless) continue;
      StateId all = automaton_.accepting[state] ? end : kDeadState;
      for (const auto& [target, classes] : edges(state)) all = builder_.either(edge(target, classes), all);
      entries_[state] = builder_.define(entries_[state], all);
    }
    return budget_.exceeded() ? kDeadState : builder_.literal(quote, entries_[start]);
  }

 private:
  // How many characters can follow each state.
  void measure() {
    std::vector<std::vector<uint16_t>> sources(automaton_.size());
    std::vector<uint16_t> order;
    for (size_t state = Automaton::kStart; state < automaton_.size(); ++state) {
      for (size_t kind = 0; kind < automaton_.classes.size(); ++kind) {
        const uint16_t target = writable_[kind] ? automaton_.next(state, kind) : Automaton::kNowhere;
        if (target == Automaton::kNowhere) continue;
        if (sources[target].empty() || sources[target].back() != state) sources[target].push_back(state);
      }
      if (!automaton_.accepting[state]) continue;
      shortest_[state] = 0;
      order.push_back(state);
    }
    std::vector<uint32_t> targets_left(automaton_.size());
    for (size_t i = 0; i < order.size(); ++i) {
      for (const uint16_t source : sources[order[i]]) {
        ++targets_left[source];
        if (shortest_[source] != kEndless) continue;
        shortest_[source] = shortest_[order[i]] + 1;
        order.push_back(source);
      }
    }
    // A state that leads to a loop never runs out of targets.
    std::erase_if(order, [&](uint16_t state) { return targets_left[state] > 0; });
    for (const uint16_t state : order) longest_[state] = 0;
    for (size_t i = 0; i < order.size(); ++i) {
      for (const uint16_t source : sources[order[i]]) {
        if (--targets_left[source] > 0) continue;
        longest_[source] = longest_[order[i]] + 1;
        order.push_back(source);
      }
    }
  }

  std::map<uint16_t, Classes> edges(size_t state) const {
    std::map<uint16_t, Classes> all;
    for (size_t kind = 0; kind < automaton_.classes.size(); ++kind) {
      const uint16_t target = automaton_.next(state, kind);
      if (writable_[kind] && shortest_[target] < length_.most.value_or(kEndless)) all[target].set(kind);
    }
    return all;
  }

  StateId edge(uint16_t target, const Classes& classes) {
    if (entries_[target] == kDeadState) entries_[target] = builder_.placeholder();
    StateId next = character(classes, entries_[target]);
    if (longest_[target] < length_.least) next = builder_.enough({.least = length_.least - longest_[target]}, next);
    CountRange room = length_;
    if (room.most) *room.most -= shortest_[target];
    return builder_.count(room, next);
  }

  StateId character(const Classes& classes, StateId next) {
    CharSet set;
    RuleKey key(quoting_ == Quoting::kJson ? 'C' : 'c');
    for (size_t kind = 0; kind < automaton_.classes.size(); ++kind) {
      if (classes[kind] && budget_.spend(4 + set.edges().size())) set = set | automaton_.classes[kind];
    }
    const std::vector<char32_t>& ends = set.edges();
    if (ends.size() == 2 && ends[0] > '"' && ends[1] <= 128 && !set.holds('\\'))
      return builder_.range(ends[0], ends[1] - 1, next);
    for (const char32_t end : ends) key.add(end);
    return builder_.call(builder_.shared(key, [&] { return character_rule(set); }), next);
  }

  StateId character_rule(const CharSet& set) {
    budget_.spend(500 + 8 * set.edges().size());
    if (quoting_ == Quoting::kPlain) return utf8_character(builder_, set, kReturnState);
    std::bitset<256> escaped;
    for (const std::string_view pair : {"\"\"", "\\\\", "\bb", "\ff", "\nn", "\rr", "\tt"})
      escaped[pair[1]] = set.holds(pair[0]);
    const StateId plain = utf8_character(builder_, set & CharSet::ranges(U" !#[]\U0010FFFF"), kReturnState);
    return builder_.either(builder_.literal("\\", builder_.any_of(escaped, kReturnState)), plain);
  }

  GrammarBuilder& builder_;
  const Automaton& automaton_;
  CountRange length_;
  Quoting quoting_;
  SchemaBudget& budget_;
  Classes writable_;
  std::vector<uint32_t> shortest_ = std::vector<uint32_t>(automaton_.size(), kEndless);
  std::vector<uint32_t> longest_ = shortest_;
  std::vector<StateId> entries_ = std::vector<StateId>(automaton_.size(), kDeadState);
};

}  // namespace

Result<StateId> text_rule(GrammarBuilder& builder, std::span<const TextCondition> conditions, CountRange length,
                          Quoting quoting, SchemaBudget& budget) {
  RuleKey key(quoting == Quoting::kJson ? 'T' : 't');
  key.add(length);
  for (const TextCondition& it : conditions) {
    if (key.bytes().size() + it.source.size() > kMostGrammarBytes / 8) return bad_usage("is too long");
    key.add(static_cast<uint8_t>(it.kind) * 2U + (it.holds ? 1 : 0)).add(it.source);
  }
  std::optional<Error> error;
  const StateId rule = builder.shared(key, [&] {
    const Result<Automaton> automaton = Automaton::make(conditions, budget);
    if (!automaton.ok()) error = automaton.error();
    return error ? kDeadState : Emitter(builder, *automaton, length, quoting, budget).emit();
  });
  return error ? Result<StateId>(*error) : rule;
}

Result<StateId> regex_rule(GrammarBuilder& builder, std::string_view pattern) {
  SchemaBudget budget(builder.steps());
  const TextCondition whole{TextCondition::Kind::kMatch, pattern};
  Result<StateId> rule = text_rule(builder, {&whole, 1}, {}, Quoting::kPlain, budget);
  if (!rule.ok()) return bad_usage("the regular expression {}; rewrite it", rule.error().message);
  if (builder.full() || budget.exceeded()) return bad_usage("the regular expression is too complex; simplify it");
  if (*rule == kDeadState) return bad_usage("no text matches the regular expression; loosen it");
  return rule;
}

}  // namespace plimsoll

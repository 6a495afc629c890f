// Conditions become one graph of tests, in which a lookahead is an "and". A state of the automaton is a formula over
// the tests that wait for the next character.
#include "text/grammar/automaton.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/errors.h"
#include "base/utf8.h"
#include "text/grammar/regex.h"

namespace plimsoll {
namespace {

using Kind = Regex::Kind;
using Id = uint32_t;

constexpr size_t kMostTests = 32'768;
constexpr size_t kMostClasses = 256;
constexpr size_t kMostAutomatonStates = 8192;
constexpr size_t kMostMoves = size_t{1} << 18;
constexpr size_t kMostTableBytes = size_t{2} << 20;  // of sets and formulas
constexpr size_t kEntryBytes = 128;
constexpr uint32_t kMostNesting = 64;

// Both tests and formulas start with these two.
constexpr Id kFalse = 0;
constexpr Id kTrue = 1;
constexpr Id kUnknown = UINT32_MAX;
constexpr Id kBusy = UINT32_MAX - 1;

enum Op : Id { kConstant, kCharacter, kEnd, kStart, kOr, kAnd, kNot };

struct Test {
  Op op = kConstant;
  Id next = kFalse;
  Id other = kFalse;  // a second test, or a set
};

// ^(?=.{1,253}$) would multiply the states by 253, and the matcher can count. What may follow the repeat is left out.
CountRange take_length(Regex& regex) {
  if (regex.kind != Kind::kSequence || regex.parts.size() < 2 || regex.parts[0].kind != Kind::kStart) return {};
  Regex* whole = &regex;
  size_t first = 1;
  if (regex.parts[1].kind == Kind::kAhead) {
    whole = regex.parts[1].parts.data();
    first = 0;
  }
  std::vector<Regex>& parts = whole->parts;
  if (whole->kind != Kind::kSequence || parts.size() < first + 2 || parts.back().kind != Kind::kEnd) return {};
  if (parts[first].kind != Kind::kRepeat || parts[first].parts[0].kind != Kind::kCharacter) return {};
  if (parts.size() == 3 && first == 0 && parts[1].kind == Kind::kRepeat && parts[1].repeats.least == 0) {
    parts.erase(parts.begin() + 1);
  }
  return parts.size() == first + 2 ? std::exchange(parts[first].repeats, {}) : CountRange();
}

class Maker {
 public:
  explicit Maker(SchemaBudget& budget) : budget_(budget) {
    formula({kConstant, kFalse});
    formula({kConstant, kTrue});
  }

  Result<Automaton> make(std::span<const TextCondition> conditions) && {
    std::vector<Id> roots;
    for (const TextCondition& condition : conditions) {
      TRY_ASSIGN(const Id root, read(condition));
      roots.push_back(condition.holds ? root : test(kNot, root));
    }
    find_classes();
    for (std::vector<Id>& known : reached_) known.assign(tests_.size(), kUnknown);
    for (Id& root : roots) root = reach(root, true, 0);
    explore(combine(kAnd, roots));
    if (!spend(0)) return bad_usage("is too complex");
    return std::move(result_);
  }

 private:
  bool spend(size_t steps) { return !too_complex_ && table_bytes_ <= kMostTableBytes && budget_.spend(steps); }
  bool require(bool condition) { return !(too_complex_ = too_complex_ || !condition); }

  Id test(Op op, Id next, Id other = kFalse) {
    if (!require(tests_.size() < kMostTests)) return kFalse;
    tests_.push_back({op, next, other});
    return tests_.size() - 1;
  }

  Id character(const CharSet& set, Id next) {
    if (!spend(set.edges().size())) return kFalse;
    const auto [entry, is_new] = sets_.try_emplace(set, sets_.size());
    if (is_new) table_bytes_ += 2 * kEntryBytes + set.edges().size() * sizeof(char32_t);
    return test(kCharacter, next, entry->second);
  }

  Id loop(Id next, FunctionRef<Id(Id)> body) {
    const Id fork = test(kOr, next);
    const Id again = body(fork);
    if (fork != kFalse) tests_[fork].other = again;
    return fork;
  }

  Result<Id> read(const TextCondition& condition) {
    using enum TextCondition::Kind;
    const bool anywhere = condition.kind == kSearch || condition.kind == kContains;
    Id first = anywhere ? kTrue : test(kEnd, kFalse);
    bool is_anchored = !anywhere;
    if (condition.kind == kSearch || condition.kind == kMatch) {
      TRY_ASSIGN(Regex regex, parse_regex(condition.source, budget_));
      if (condition.holds) result_.length = result_.length & take_length(regex);
      is_anchored =
          is_anchored || (regex.kind == Kind::kSequence && !regex.parts.empty() && regex.parts[0].kind == Kind::kStart);
      first = link(regex, first, condition.holds);
    } else {
      for (std::string_view rest = condition.source; !rest.empty() && spend(1);) {
        const size_t start = previous_character(rest, rest.size());
        const char32_t code = first_character(rest.substr(start)).code;
        first = character({code, code}, first);
        rest = rest.substr(0, start);
      }
    }
    return is_anchored ? first : loop(first, [&](Id fork) { return character({0, kLastCharacter}, fork); });
  }

  // Where a match is wanted, it must be one in every dialect. Where it is not, in none.
  Id link(const Regex& regex, Id next, bool wanted) {
    if (!spend(1)) return kFalse;
    switch (regex.kind) {
      case Kind::kCharacter:
        return character(wanted ? regex.sure : regex.possible, next);
      case Kind::kStart:
        return test(kStart, next);
      case Kind::kEnd: {
        const Id end = test(kEnd, kFalse);  // Python's $ also matches before a last line break
        return test(kAnd, wanted ? end : test(kOr, end, character({'\n', '\n'}, end)), next);
      }
      case Kind::kAhead:
        return test(kAnd, link(regex.parts[0], kTrue, wanted), next);
      case Kind::kNotAhead:
        return test(kAnd, test(kNot, link(regex.parts[0], kTrue, !wanted)), next);
      case Kind::kRepeat:
        return link_repeat(regex.parts[0], regex.repeats, next, wanted);
      default:
        Id first = regex.kind == Kind::kSequence ? next : kFalse;
        for (const Regex& part : regex.parts | std::views::reverse) {
          first =
              regex.kind == Kind::kSequence ? link(part, first, wanted) : test(kOr, link(part, next, wanted), first);
        }
        return first;
    }
  }

  Id link_repeat(const Regex& part, CountRange repeats, Id next, bool wanted) {
    Id first = repeats.most ? next : loop(next, [&](Id fork) { return link(part, fork, wanted); });
    for (uint32_t i = repeats.least; i < repeats.most && spend(1); ++i)
      first = test(kOr, link(part, first, wanted), next);
    for (uint32_t i = 0; i < repeats.least && spend(1); ++i) first = link(part, first, wanted);
    return first;
  }

  void find_classes() {
    std::vector<CharSet>& classes = result_.classes = {CharSet(0, kLastCharacter)};
    for (const auto& [set, id] : sets_) {
      const CharSet outside = ~set;
      for (size_t i = classes.size(); i-- > 0;) {
        if (!spend(8 + classes[i].edges().size() + set.edges().size())) break;
        CharSet inside = classes[i] & set;
        if (inside.empty() || inside == classes[i] || !require(classes.size() < kMostClasses)) continue;
        classes[i] = classes[i] & outside;
        classes.push_back(std::move(inside));
      }
    }
    members_.resize(sets_.size());
    for (const auto& [set, id] : sets_) {
      for (size_t i = 0; i < classes.size() && spend(1); ++i) members_[id][i] = set.holds(classes[i].edges()[0]);
    }
  }

  // An operation, and its parts.
  Id formula(std::vector<Id> words) {
    const size_t bytes = kEntryBytes + words.capacity() * sizeof(Id);
    const auto [entry, is_new] = formula_ids_.try_emplace(std::move(words), formulas_.size());
    if (is_new) {
      table_bytes_ += bytes;
      formulas_.push_back({&entry->first});
      const auto parts = std::span(entry->first).subspan(1);
      const auto ends = [&](Id part) { return formulas_[part].may_end; };
      const Id op = entry->first[0];
      Formula& added = formulas_.back();
      added.may_end = op == kEnd || (op == kConstant && parts[0] == kTrue) || (op == kNot && !ends(parts[0])) ||
                      (op == kOr && std::ranges::any_of(parts, ends)) ||
                      (op == kAnd && std::ranges::all_of(parts, ends));
      if (op >= kOr) {
        for (const Id part : parts) added.depth = std::max(added.depth, formulas_[part].depth + 1);
      }
      require(added.depth < kMostNesting);
    }
    return entry->second;
  }

  Id negation(Id part) {
    if (part <= kTrue) return kTrue - part;
    const std::vector<Id>& words = *formulas_[part].words;
    return words[0] == kNot ? words[1] : formula({kNot, part});
  }

  Id combine(Op op, const std::vector<Id>& parts) {
    const Id decisive = op == kOr ? kTrue : kFalse;
    std::vector<Id> words;
    for (const Id part : parts) {
      if (part == decisive) return decisive;
      if (part <= kTrue) continue;
      const std::vector<Id>& inner = *formulas_[part].words;
      if (!spend(inner[0] == op ? inner.size() : 1) || !require(words.size() < kMostTests)) return kFalse;
      inner[0] == op ? void(words.insert(words.end(), inner.begin() + 1, inner.end())) : words.push_back(part);
    }
    if (words.empty()) return kTrue - decisive;
    std::ranges::sort(words);
    words.erase(std::ranges::unique(words).begin(), words.end());
    if (words.size() == 1) return words[0];
    words.insert(words.begin(), op);
    words.shrink_to_fit();
    return formula(std::move(words));
  }

  // The formula that a test comes to without taking a character.
  Id reach(Id first, bool at_start, uint32_t depth) {
    if (!spend(1)) return kFalse;
    Id& known = reached_[at_start ? 1 : 0][first];
    if (!require(known != kBusy && depth < kMostNesting)) return kFalse;
    if (known != kUnknown) return known;
    known = kBusy;
    std::vector<Id> parts;
    std::vector<bool> seen(tests_.size());
    for (std::vector<Id> waiting = {first}; !waiting.empty() && spend(1);) {
      const Id id = waiting.back();
      const Test it = tests_[id];
      waiting.pop_back();
      if (seen[id]) continue;
      seen[id] = true;
      if (it.op == kOr) waiting.insert(waiting.end(), {it.next, it.other});
      if (it.op == kStart && at_start) waiting.push_back(it.next);
      if (it.op == kConstant) parts.push_back(id);
      if (it.op == kEnd) parts.push_back(formula({kEnd}));
      if (it.op == kCharacter) parts.push_back(formula({kCharacter, it.other, it.next}));
      if (it.op == kNot) parts.push_back(negation(reach(it.next, at_start, depth + 1)));
      if (it.op != kAnd) continue;
      parts.push_back(combine(kAnd, {reach(it.next, at_start, depth + 1), reach(it.other, at_start, depth + 1)}));
    }
    return known = combine(kOr, parts);
  }

  // What is left of a formula after a character of this class.
  Id after(Id id, size_t kind) {
    if (id <= kTrue) return id;
    const std::vector<Id>& words = *formulas_[id].words;
    const Id* const word = words.data();
    if (word[0] == kEnd) return kFalse;
    if (word[0] == kCharacter) return members_[word[1]][kind] ? reach(word[2], false, 0) : kFalse;
    if (!spend(words.size())) return kFalse;
    if (word[0] == kNot) return negation(after(word[1], kind));
    const Id decisive = word[0] == kOr ? kTrue : kFalse;
    std::vector<Id> parts;
    for (size_t i = 1; i < words.size(); ++i) {
      const Id part = after(word[i], kind);
      if (part == decisive) return decisive;
      if (part > kTrue) parts.push_back(part);
    }
    return parts.size() == 1 ? parts[0] : combine(static_cast<Op>(word[0]), parts);
  }

  void explore(Id start) {
    std::vector<Id> states = {kFalse, start};
    if (start != kFalse) formulas_[start].state = Automaton::kStart;
    for (size_t i = 0; i < states.size() && spend(result_.classes.size()); ++i) {
      if (!require(states.size() <= kMostAutomatonStates && states.size() * result_.classes.size() <= kMostMoves))
        return;
      result_.accepting.push_back(formulas_[states[i]].may_end);
      for (size_t kind = 0; kind < result_.classes.size(); ++kind) {
        const Id next = after(states[i], kind);
        if (next != kFalse && formulas_[next].state == Automaton::kNowhere) {
          formulas_[next].state = static_cast<uint16_t>(states.size());
          states.push_back(next);
        }
        result_.moves.push_back(formulas_[next].state);
      }
    }
  }

  struct Formula {
    const std::vector<Id>* words;
    uint32_t depth = 0;
    uint16_t state = Automaton::kNowhere;
    bool may_end = false;
  };

  SchemaBudget& budget_;
  std::vector<Test> tests_ = std::vector<Test>(2);
  std::map<CharSet, Id> sets_;
  std::vector<std::bitset<kMostClasses>> members_;  // the classes of each set
  std::array<std::vector<Id>, 2> reached_;
  std::map<std::vector<Id>, Id> formula_ids_;
  std::vector<Formula> formulas_;
  size_t table_bytes_ = 0;
  bool too_complex_ = false;
  Automaton result_;
};

}  // namespace

Result<Automaton> Automaton::make(std::span<const TextCondition> conditions, SchemaBudget& budget) {
  return Maker(budget).make(conditions);
}

bool Automaton::accepts(std::string_view text) const {
  uint16_t state = kStart;
  size_t count = 0;
  for (; !text.empty() && state != kNowhere; ++count) {
    const Character first = first_character(text);
    const auto kind = std::ranges::find_if(classes, [&](const CharSet& set) { return set.holds(first.code); });
    state = next(state, kind - classes.begin());
    text.remove_prefix(std::max<size_t>(first.size, 1));
  }
  return accepting[state] && length.holds(count);
}

size_t Automaton::heap_bytes() const {
  size_t bytes = kEntryBytes * 2 + moves.capacity() * sizeof(uint16_t) + size();
  for (const CharSet& set : classes) bytes += kEntryBytes + set.edges().capacity() * sizeof(char32_t);
  return bytes;
}

}  // namespace plimsoll

// The part of SchemaCompiler that makes objects, as JSON and as parameters in tags.
#include <algorithm>
#include <cctype>

#include "text/grammar/schema_compiler.h"

namespace plimsoll {
namespace {

// Past this many patterns, a name may match only one of them.
constexpr size_t kMostOverlappingPatterns = 4;
constexpr size_t kMostPlainNameBytes = 128;
constexpr std::string_view kNameInTags = R"([^\x00-\x20"<>\\\x7F]+)";
constexpr std::string_view kBareName = R"([^\x00-\x20"'<>:,{}\[\]][^\x00-\x1F"<>:,{}\[\]]*)";

bool is_plain(std::string_view name) {
  return name.size() <= kMostPlainNameBytes &&
         std::ranges::all_of(name, [](char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; });
}

bool is_identifier(std::string_view name) {
  return std::ranges::all_of(name,
                             [](char byte) { return std::isalnum(static_cast<uint8_t>(byte)) != 0 || byte == '_'; });
}

}  // namespace

// With the names that propertyNames spells out, and without those that it refuses.
std::vector<SchemaCompiler::Property> SchemaCompiler::properties(const SchemaShape& shape) {
  std::vector<Property> listed = reader_.properties(shape);
  const Terms names = reader_.property_names(shape);
  if (names.empty()) return listed;
  for (Property& property : listed) property.absent = property.absent || !solver_.fits(Json(property.name), names);
  if (!reader_.invites_other_properties(shape)) return listed;
  for (const SchemaShape& name : solver_.alternatives(names, kStringType)) {
    if (name.constants.empty()) continue;
    for (const Json* value : solver_.constants(name)) {
      if (!budget_.spend(listed.size() / 4)) break;
      if (std::ranges::find(listed, text_of(*value), &Property::name) == listed.end())
        listed.push_back({text_of(*value)});
    }
  }
  return listed;
}

// An empty list of properties is how a tool says that it has no arguments. Anywhere else it is a free-form object.
bool SchemaCompiler::takes_others(const SchemaShape& shape, bool is_top) {
  const auto has = [&](std::string_view keyword) {
    return std::ranges::any_of(shape.schemas, [&](const Json* it) { return reader_.find(*it, keyword) != nullptr; });
  };
  if (!reader_.invites_other_properties(shape)) return false;
  return !is_top || use_ == Use::kAnswer || !has("properties") || has("additionalProperties") ||
         has("patternProperties") || has("propertyNames") || shape.members.least > 0;
}

// Gemma 4's template leaves every key bare, and the model quotes those that are no identifiers.
StateId SchemaCompiler::listed_key(std::string_view name, StateId next) {
  if (notation_ == Notation::kJson) return builder_.literal(Json(name).dump(), next);
  const StateId bare = can_be_bare(name) ? builder_.literal(name, next) : kDeadState;
  if (can_be_bare(name) && is_identifier(name)) return bare;
  const std::optional<std::string> quoted = with_bare_keys(Json(name));
  return builder_.either(bare, quoted ? builder_.literal(*quoted, next) : kDeadState);
}

StateId SchemaCompiler::after_key(const Terms& value) { return builder_.literal(":", builder_.gap(rule(value))); }

StateId SchemaCompiler::object(const SchemaShape& shape) {
  const std::vector<Property> listed = properties(shape);
  const HeapCharge charge(budget_, listed.capacity() * (sizeof(Property) + 2 * sizeof(GrammarBuilder::Member)));
  // The order of an enum of names is not that of the properties.
  const bool has_order = use_ == Use::kAnswer && reader_.property_names(shape).empty();
  GrammarBuilder::Members members{.separator = json_.comma, .any_order = !has_order, .count = shape.members};
  for (const auto& [name, required, absent] : listed) {
    if (!budget_.spend(20 + name.size())) return kDeadState;
    const StateId value = absent ? kDeadState : after_key(reader_.property(shape, name));
    members.listed.push_back({listed_key(name, value), required});
  }
  if (takes_others(shape, depth_ == 1)) {
    for (const Others& kind : others(shape, listed, Quoting::kJson)) {
      members.other = builder_.either(builder_.call(kind.key, after_key(kind.value)), members.other);
    }
  }
  const StateId end = builder_.gap(builder_.literal("}", kReturnState));
  const StateId whole = builder_.literal("{", builder_.gap(builder_.members(members, end)));
  // A key that came twice would count twice.
  const bool counts_keys = shape.members.least > 1 && members.other != kDeadState && whole != kDeadState;
  return counts_keys ? builder_.add(State::Op::kCallSet, whole, kReturnState) : whole;
}

std::vector<SchemaCompiler::Others> SchemaCompiler::others(const SchemaShape& shape,
                                                           const std::vector<Property>& listed, Quoting quoting) {
  const std::vector<std::string_view> patterns = reader_.name_patterns(shape);
  const std::vector<SchemaShape> names = solver_.alternatives(reader_.property_names(shape), kStringType);
  const bool overlap = patterns.size() <= kMostOverlappingPatterns;
  const size_t kinds = overlap ? size_t{1} << patterns.size() : patterns.size() + 1;
  std::vector<Others> all;
  for (size_t kind = 0; kind < kinds && budget_.spend(1 + 4 * patterns.size()); ++kind) {
    std::vector<std::string_view> matched;
    std::vector<TextCondition> conditions;
    for (size_t i = 0; i < patterns.size(); ++i) {
      const bool matches = overlap ? (kind >> i) % 2 == 1 : kind == i + 1;
      conditions.push_back({TextCondition::Kind::kSearch, patterns[i], matches});
      if (matches) matched.push_back(patterns[i]);
    }
    Others others{kDeadState, reader_.other_property(shape, matched)};
    if (std::ranges::any_of(others.value, [](Term term) { return *term.schema == false; })) continue;
    for (const SchemaShape& name : names) {
      if (name.constants.empty())
        others.key = builder_.either(other_key(name, conditions, listed, quoting), others.key);
    }
    if (others.key != kDeadState) all.push_back(std::move(others));
  }
  return all;
}

StateId SchemaCompiler::other_key(const SchemaShape& names, std::vector<TextCondition> conditions,
                                  const std::vector<Property>& listed, Quoting quoting) {
  std::vector<std::string_view> taken;
  for (const Property& property : listed) {
    const auto could_match = [&](const TextCondition& it) { return reader_.meets(property.name, it); };
    if (budget_.spend(1 + property.name.size()) && std::ranges::all_of(conditions, could_match))
      taken.push_back(property.name);
  }
  if (notation_ == Notation::kJson && conditions.empty() && !names.limits_text() &&
      std::ranges::all_of(taken, is_plain)) {
    return any_key_but(std::move(taken), quoting);
  }
  for (const std::string_view name : taken) conditions.push_back({TextCondition::Kind::kEquals, name, false});
  if (notation_ == Notation::kBareKeys) {
    const StateId quoted = between_quote_tokens(names, conditions);
    conditions.push_back({TextCondition::Kind::kMatch, kBareName});
    return builder_.either(string(names, Quoting::kPlain, std::move(conditions)), quoted);
  }
  if (quoting == Quoting::kPlain) conditions.push_back({TextCondition::Kind::kMatch, kNameInTags});
  return string(names, quoting, std::move(conditions));
}

// Far smaller than an automaton. The name must part from the taken ones at a character that is not escaped, since an
// escape could spell one of them.
StateId SchemaCompiler::any_key_but(std::vector<std::string_view> taken, Quoting quoting) {
  const bool is_json = quoting == Quoting::kJson;
  if (is_json && taken.empty()) return builder_.literal("\"", json_.string_rest({}, kReturnState));
  const StateId more = builder_.shared(RuleKey(is_json ? 'K' : 'k'), [&] {
    const CharSet plain = CharSet::ranges(is_json ? U" !#[]\U0010FFFF" : U"!!#;==?[]~\u0080\U0010FFFF");
    if (is_json) return utf8_character(builder_, plain, json_.string_rest({}, kReturnState));
    const StateId loop = builder_.placeholder();
    const StateId first = utf8_character(builder_, plain, loop);
    builder_.define(loop, builder_.either(first, kReturnState));
    return first;
  });
  const std::string_view quote = is_json ? "\"" : "";
  if (!is_json) taken.emplace_back();
  const StateId astray = builder_.either(builder_.literal(quote, kReturnState), more);
  return builder_.literal(quote, builder_.none_of(std::move(taken), astray, more));
}

void SchemaCompiler::add_values(Parameter& parameter, const Terms& terms, std::string_view value_close) {
  ++depth_;  // these are not the top object
  parameter.other_than_string = builder_.either(rule(terms, kAnyType & ~kStringType), parameter.other_than_string);
  --depth_;
  std::vector<TextCondition> closed;
  if (!value_close.empty()) closed.push_back({TextCondition::Kind::kContains, value_close, false});
  for (const SchemaShape& shape : solver_.alternatives(terms)) {
    if (!shape.constants.empty()) {
      for (const Json* value : solver_.constants(shape)) {
        parameter.types |= type_of(*value);
        if (value->is_string() && charge_.grow(text_of(*value).size()))
          charge_.push(parameter.strings, std::string(text_of(*value)));
      }
      continue;
    }
    parameter.types |= shape.types;
    if ((shape.types & kStringType) == 0) continue;
    parameter.any_string = parameter.any_string || !shape.limits_text();
    if (shape.limits_text()) parameter.text = builder_.either(string(shape, Quoting::kPlain, closed), parameter.text);
  }
}

// Where the top object has alternatives, their properties are pooled, and required only if all of them require it.
std::vector<SchemaCompiler::Parameter> SchemaCompiler::parameters(std::string_view value_close) {
  const std::vector<SchemaShape> objects = solver_.alternatives(reader_.root(), kObjectType);
  if (objects.size() > 1) budget_.cannot_enforce("choice between sets of arguments, which this model writes in tags,");
  std::vector<Parameter> all;
  std::map<std::string_view, std::pair<size_t, size_t>> known;  // its place, and how many require it
  for (const SchemaShape& object : objects) {
    if (object.members.bounds() || !object.constants.empty() || !object.unwanted.empty()) {
      budget_.cannot_enforce("limit on the arguments as a whole, which this model writes in tags,");
    }
    const std::vector<Property> listed = properties(object);
    for (const auto& [name, required, absent] : listed) {
      if (absent || !charge_.grow(kMostPlainNameBytes + name.size())) continue;
      const auto [entry, is_new] = known.try_emplace(name, all.size(), 0);
      if (is_new) charge_.push(all, {.name = std::string(name)});
      auto& [place, times_required] = entry->second;
      all[place].required = required && ++times_required == objects.size();
      add_values(all[place], reader_.property(object, name), value_close);
    }
    if (!takes_others(object, true)) continue;
    for (const Others& kind : others(object, listed, Quoting::kPlain)) {
      charge_.push(all, {.key = kind.key});
      add_values(all.back(), kind.value, value_close);
    }
  }
  return all;
}

}  // namespace plimsoll

#include "text/grammar/schema_compiler.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/errors.h"
#include "text/grammar/string_pattern.h"

namespace plimsoll {
namespace {

constexpr size_t kMostRules = 4096;
constexpr uint32_t kMostDepth = 40;
constexpr Bytes kMostCopied = KiB(256);

std::string in_quotes(std::string_view text) { return Json(text).dump(); }

}  // namespace

SchemaCompiler::SchemaCompiler(const JsonRules& rules, const Json& schema, Use use)
    : json_(rules), builder_(rules.builder), reader_(schema, use == Use::kAnswer), use_(use) {}

Status SchemaCompiler::status() {
  if (builder_.full()) reader_.exceed("needs more than 65,535 states");
  return reader_.status();
}

Status SchemaCompiler::enforced() {
  TRY(status());
  return reader_.enforced();
}

StateId SchemaCompiler::rule(JsonTypes types) { return rule(reader_.root(), types); }

// A rule is known before it is built, so that it can call itself.
StateId SchemaCompiler::rule(const Shape& shape, JsonTypes types) {
  if (const auto known = rules_.find({shape, types}); known != rules_.end()) return known->second;
  if (rules_.size() == kMostRules) reader_.exceed("has more than 4,096 parts");
  if (depth_ == kMostDepth) reader_.exceed("nests more than 40 deep");
  if (reader_.exceeded() || builder_.full()) return kDeadState;
  StateId& entry = rules_[{shape, types}] = builder_.placeholder();
  ++depth_;
  StateId all = kDeadState;
  for (const Shape& one : reader_.alternatives(shape)) all = builder_.either(alternative(one, types), all);
  --depth_;
  return entry = builder_.define(entry, all);
}

StateId SchemaCompiler::alternative(const Shape& shape, JsonTypes types) {
  if (builder_.full()) return kDeadState;
  types &= reader_.types(shape);
  if (const auto values = reader_.constants(shape)) return constants(*values, types);
  StateId all = kDeadState;
  const auto allow = [&](StateId state) { all = builder_.either(state, all); };
  if ((types & kNullType) != 0) allow(builder_.literal("null", kReturnState));
  if ((types & kBooleanType) != 0) allow(builder_.one_of({{"true", kReturnState}, {"false", kReturnState}}));
  if ((types & kIntegerType) != 0) allow(number(shape, (types & kFractionType) != 0));
  if ((types & kStringType) != 0) allow(string(shape));
  if ((types & kArrayType) != 0) allow(array(shape));
  if ((types & kObjectType) != 0) allow(object(shape));
  return all;
}

StateId SchemaCompiler::constants(const std::vector<const Json*>& values, JsonTypes types) {
  std::vector<GrammarBuilder::Word> words;
  for (const Json* value : values) {
    if ((type_of(*value) & types) != 0) words.push_back({value->dump(), kReturnState});
  }
  return builder_.one_of(std::move(words));
}

StateId SchemaCompiler::number(const Shape& shape, bool fractions) {
  const NumberRange range = reader_.number_range(shape);
  if (range.bounds()) return numbers_within(builder_, range, fractions, kReturnState);
  return fractions ? json_.number : json_.integer;
}

StateId SchemaCompiler::string(const Shape& shape) {
  const CountRange length = reader_.counts(shape, "minLength", "maxLength");
  if (const std::optional<std::string_view> pattern = reader_.pattern(shape)) {
    if (const auto rest = pattern_rest(json_, *pattern, length, kReturnState)) return builder_.literal("\"", *rest);
    reader_.cannot_enforce("pattern " + in_quotes(*pattern));
  }
  return builder_.literal("\"", json_.string_rest(length, kReturnState));
}

// An item is counted before its comma, so that a comma always has an item to follow it.
StateId SchemaCompiler::array(const Shape& shape) {
  CountRange size = reader_.counts(shape, "minItems", "maxItems");
  std::vector<StateId> items(reader_.prefix_items(shape) + 1);
  for (size_t i = 0; i < items.size(); ++i) {
    items[i] = rule(reader_.item(shape, i));
    if (items[i] == kDeadState) size.most = std::min(size.most.value_or(UINT32_MAX), static_cast<uint32_t>(i));
  }
  if (size.empty()) return kDeadState;
  const StateId end = builder_.enough(size, builder_.gap(builder_.literal("]", kReturnState)));
  const auto item_or_end = [&](size_t index, StateId separator, StateId next) {
    return builder_.either(end, builder_.count(size, builder_.call(separator, builder_.call(items[index], next))));
  };
  StateId rest = builder_.placeholder();
  builder_.define(rest, item_or_end(items.size() - 1, json_.comma, rest));
  for (size_t i = items.size() - 1; i-- > 1;) rest = item_or_end(i, json_.comma, rest);
  return builder_.literal("[", item_or_end(0, builder_.gap(kReturnState), rest));
}

StateId SchemaCompiler::after_key(const Shape& value) {
  return builder_.literal(":", builder_.gap(builder_.call(rule(value), kReturnState)));
}

StateId SchemaCompiler::object(const Shape& shape) {
  const std::vector<SchemaReader::Property> listed = reader_.properties(shape);
  GrammarBuilder::Members members{.separator = json_.comma, .any_order = use_ == Use::kArguments};
  for (const auto& [name, required] : listed) {
    members.listed.push_back({builder_.literal(in_quotes(name), after_key(reader_.property(shape, name))), required});
  }
  if (reader_.invites_other_properties(shape)) members.other = other_property(shape, listed);
  const StateId end = builder_.gap(builder_.literal("}", kReturnState));
  return builder_.literal("{", builder_.gap(builder_.members(members, end)));
}

// Its name must part from every listed one, at a character that has only one spelling among them.
StateId SchemaCompiler::other_property(const Shape& shape, const std::vector<SchemaReader::Property>& listed) {
  const StateId rest = json_.string_rest({}, after_key(reader_.property(shape, std::nullopt)));
  if (listed.empty()) return builder_.literal("\"", rest);
  std::bitset<256> plain;
  for (size_t byte = ' '; byte <= '~'; ++byte) plain[byte] = byte != '"' && byte != '\\';
  std::vector<GrammarBuilder::Word> taken;
  for (const SchemaReader::Property& property : listed) {
    std::string start(property.name.begin(), std::ranges::find_if_not(property.name, [&](char byte) {
                        return plain[static_cast<uint8_t>(byte)];
                      }));
    taken.push_back({start + '"', kDeadState});
  }
  return builder_.literal("\"", builder_.one_of(std::move(taken), plain, rest));
}

SchemaCompiler::Parameter SchemaCompiler::parameter(const Shape& object, std::optional<std::string_view> name) {
  const Shape shape = reader_.property(object, name);
  Parameter result{.name = std::optional<std::string>(name), .other_than_string = rule(shape, kAnyType & ~kStringType)};
  for (const Shape& one : reader_.alternatives(shape)) {
    const auto values = reader_.constants(one);
    if (!values) {
      result.types |= reader_.types(one);
      result.any_string = result.any_string || (reader_.types(one) & kStringType) != 0;
      continue;
    }
    for (const Json* value : *values) {
      result.types |= type_of(*value);
      if (!value->is_string() || reader_.exceeded()) continue;
      copied_ += Bytes(sizeof(std::string) + result.strings.emplace_back(value->get<std::string>()).size());
      if (copied_ > kMostCopied) reader_.exceed("has too many constants");
    }
  }
  return result;
}

// Where the top object has alternatives, their properties are pooled and none is required.
std::vector<SchemaCompiler::Parameter> SchemaCompiler::parameters(std::string_view) {
  const std::vector<Shape> objects = reader_.alternatives(reader_.root());
  std::vector<Parameter> all;
  for (const Shape& object : objects) {
    for (const auto& [name, required] : reader_.properties(object)) {
      if (std::ranges::any_of(all, [&](const Parameter& known) { return known.name == name; })) continue;
      all.push_back(parameter(object, name));
      all.back().required = required && objects.size() == 1;
    }
  }
  if (all.empty() && !objects.empty() && reader_.invites_other_properties(objects[0])) {
    all.push_back(parameter(objects[0], std::nullopt));
    const StateId more = builder_.placeholder();
    std::bitset<256> bytes;
    for (size_t byte = '!'; byte <= '~'; ++byte) bytes.set(byte);
    all.back().key = builder_.any_of(bytes & ~byte_set("\"<>\\"), more);
    builder_.define(more, builder_.either(all.back().key, kReturnState));
  }
  return all;
}

}  // namespace plimsoll

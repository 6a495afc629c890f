#include "server/json_input.h"

#include <simdjson.h>

#include <bit>
#include <cmath>

#include "base/errors.h"
#include "base/json_writer.h"
#include "base/mended_json.h"
#include "base/utf8.h"
#include "server/limits.h"

namespace plimsoll::server {
namespace {

namespace dom = simdjson::dom;

constexpr double kLargestExactDouble = 0x1p53;
constexpr size_t kLongestQuotation = 60;

dom::element unpack(Field::Element element) { return std::bit_cast<dom::element>(element); }

std::optional<Field::Element> pack(simdjson::simdjson_result<dom::element> found) {
  dom::element element;
  if (std::move(found).get(element) != simdjson::SUCCESS || element.is_null()) return {};
  return std::bit_cast<Field::Element>(element);
}

}  // namespace

struct Field::Document {
  uint32_t most_items;
  uint32_t items = 0;
  Status status;
};

Field::Field(Document& document, std::optional<Element> element, std::string path)
    : document_(&document), element_(element), path_(std::move(path)) {}

template <class Value>
std::optional<Value> Field::as(std::string_view problem) const {
  if (!present()) return {};
  if (Value value{}; unpack(*element_).get(value) == simdjson::SUCCESS) return value;
  refuse(problem);
  return {};
}

bool Field::is_text() const { return present() && unpack(*element_).is_string(); }
bool Field::is_flag() const { return present() && unpack(*element_).is_bool(); }
bool Field::is_list() const { return present() && unpack(*element_).is_array(); }
bool Field::is_object() const { return present() && unpack(*element_).is_object(); }

bool Field::is_set() const {
  if (!present()) return false;
  if (is_flag()) return *flag();
  if (is_text()) return !text().empty();
  if (is_list()) return size() > 0;
  return is_object() ? as<dom::object>("")->size() > 0 : number() != 0;
}

Field Field::find(std::string_view key) const { return (is_object() ? *this : Field(*document_, {}, path_))[key]; }

Field Field::operator[](std::string_view key) const {
  const std::optional<dom::object> object = as<dom::object>("must be an object");
  return {*document_, object ? pack(object->at_key(key)) : std::nullopt,
          path_ + (path_.empty() ? "" : ".") + std::string(key)};
}

const Field& Field::required() const {
  if (!present()) refuse("is missing");
  return *this;
}

bool Field::count_item() const {
  if (++document_->items > document_->most_items) {
    refuse("takes the request past its limit of " + std::to_string(document_->most_items) + " list items");
  }
  return document_->status.ok();
}

void Field::for_each(FunctionRef<void(const Field&)> visit) const {
  const std::optional<dom::array> list = as<dom::array>("must be a list");
  if (!list) return;
  size_t index = 0;
  for (dom::element item : *list) {
    if (!count_item()) return;
    visit({*document_, pack(dom::element(item)), path_ + "[" + std::to_string(index++) + "]"});
  }
}

void Field::for_each_member(FunctionRef<void(std::string_view, const Field&)> visit) const {
  const std::optional<dom::object> object = as<dom::object>("must be an object");
  if (!object) return;
  for (const auto [key, value] : *object) {
    if (!count_item()) return;
    const std::string path = path_ + "." + std::string(whole_characters(key, kLongestQuotation));
    visit(key, {*document_, pack(dom::element(value)), path});
  }
}

size_t Field::size() const {
  const std::optional<dom::array> list = as<dom::array>("must be a list");
  return list ? list->size() : 0;
}

Field Field::at(size_t index) const {
  return {*document_, is_list() ? pack(unpack(*element_).at(index)) : std::nullopt,
          path_ + "[" + std::to_string(index) + "]"};
}

std::string Field::any_text() const { return is_text() ? std::string(text()) : json(); }

std::string_view Field::text() const { return as<std::string_view>("must be a string").value_or(""); }

std::string Field::name() const {
  const std::string_view value = required().text();
  if (!value.empty() && value.size() <= kLongestName) return std::string(value);
  refuse("must have from 1 to " + std::to_string(kLongestName) + " bytes");
  return {};
}

std::optional<bool> Field::flag() const { return as<bool>("must be true or false"); }
std::optional<double> Field::number() const { return as<double>("must be a number"); }

std::optional<int64_t> Field::integer(int64_t least, int64_t most) const {
  const std::string problem = "must be a whole number from " + std::to_string(least) + " to " + std::to_string(most);
  // Some clients write every number as a float.
  const std::optional<double> real = as<double>(problem);
  const bool is_whole = real && *real == std::trunc(*real) && std::abs(*real) < kLargestExactDouble;
  const std::optional<int64_t> value = is_whole ? static_cast<int64_t>(*real) : as<int64_t>(problem);
  if (!value || (*value >= least && *value <= most)) return value;
  refuse(problem);
  return {};
}

std::vector<Token> Field::tokens() const {
  std::vector<Token> ids;
  const std::optional<dom::array> list = as<dom::array>("must be a list");
  if (!list) return ids;
  ids.reserve(list->size());
  for (const dom::element item : *list) {
    uint64_t id = 0;
    if (item.get(id) != simdjson::SUCCESS || id > INT32_MAX) refuse("must hold only token ids");
    ids.push_back(static_cast<Token>(id));
  }
  return ids;
}

std::string Field::json() const { return present() ? simdjson::minify(unpack(*element_)) : std::string(); }

void Field::refuse(std::string_view problem) const {
  if (document_->status.ok()) document_->status = bad_usage("{} {}", path_.empty() ? "the body" : path_, problem);
}

void Field::refuse_value(std::string_view remedy) const {
  refuse(bad_usage("is '{:.60}', which is not supported; {}", required().text(), remedy).message);
}

Status read_json(std::string_view text, uint32_t most_items, FunctionRef<void(const Field&)> read) {
  std::string padded;
  padded.reserve(text.size() + simdjson::SIMDJSON_PADDING);
  mend_json(padded.assign(text));
  dom::parser parser;
  dom::element root;
  simdjson::error_code error = parser.allocate(text.size(), kMostJsonDepth + 1);
  if (error == simdjson::SUCCESS) error = parser.parse(padded).get(root);
  if (error == simdjson::DEPTH_ERROR) return bad_usage("the JSON is nested more than {} deep", kMostJsonDepth);
  if (error != simdjson::SUCCESS) return bad_usage("the body is not valid JSON ({})", simdjson::error_message(error));
  Field::Document document{.most_items = most_items};
  read(Field(document, pack(dom::element(root)), "").required());
  return document.status;
}

// For each byte: a padded copy, four for the index, eight for the tape and two for the strings.
Bytes json_heap_bytes(Bytes text) { return text * 15 + KiB(64); }

}  // namespace plimsoll::server

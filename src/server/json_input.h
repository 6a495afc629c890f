// Reading a request's JSON. The first field that is wrong is remembered, by its path, and reading goes on with empty
// values, so that a translation reads as a plain list of fields.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "plimsoll/bytes.h"
#include "plimsoll/chat.h"

namespace plimsoll::server {

// A value of the document, or the place of a missing one. Null counts as missing.
class Field {
 public:
  struct Document;
  using Element = std::array<uintptr_t, 2>;  // simdjson's, whose header is slow to compile

  Field(Document& document, std::optional<Element> element, std::string path);

  bool present() const { return element_.has_value(); }
  bool is_text() const;
  bool is_flag() const;
  bool is_list() const;
  bool is_object() const;
  bool is_set() const;  // to something other than false, zero or an empty value
  const std::string& path() const { return path_; }

  Field operator[](std::string_view key) const;
  Field find(std::string_view key) const;  // missing, and no refusal, if this is no object
  // This one, or else `other`.
  Field operator|(const Field& other) const { return present() ? *this : other; }
  const Field& required() const;
  void for_each(FunctionRef<void(const Field&)> visit) const;
  void for_each_member(FunctionRef<void(std::string_view key, const Field&)> visit) const;
  size_t size() const;  // of a list
  Field at(size_t index) const;

  std::string_view text() const;
  std::string any_text() const;  // text as it is, and any other value as JSON
  std::string name() const;      // text that is required, and short
  std::optional<bool> flag() const;
  std::optional<double> number() const;
  std::optional<int64_t> integer(int64_t least, int64_t most) const;
  std::vector<Token> tokens() const;
  std::string json() const;  // empty if it is missing

  // Refuses the request: this field's path, then `problem`.
  void refuse(std::string_view problem) const;
  // Refuses this text as a value that the server does not support.
  void refuse_value(std::string_view remedy) const;

 private:
  template <class Value>
  std::optional<Value> as(std::string_view problem) const;
  bool count_item() const;  // false once the request is refused

  Document* document_;
  std::optional<Element> element_;
  std::string path_;
};

// Gives the root of an object to `read`. Its loops may visit `most_items` in all.
Status read_json(std::string_view text, uint32_t most_items, FunctionRef<void(const Field&)> read);

// The most heap that read_json() takes.
Bytes json_heap_bytes(Bytes text);

}  // namespace plimsoll::server

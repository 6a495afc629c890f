// The values that a template computes with. As in Python, copies of a container share it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "text/jinja/budget.h"
#include "text/jinja/text.h"

namespace plimsoll::jinja {

struct Node;
struct Collection;

enum class Kind : uint8_t {
  kUndefined,
  kNone,
  kBool,
  kInteger,
  kFloat,
  kString,
  // The rest are containers.
  kList,
  kTuple,
  kGenerator,  // what `map` and `select` give: always true, and empty once read
  kDict,       // items alternate between key and value, here and in the next two
  kNamespace,
  kScope,     // context: the enclosing scope
  kLoop,      // see loops.cc
  kMacro,     // context: the scope that defined it
  kMethod,    // context: the receiver; one item, its name
  kFunction,  // one item, its name
};

// The head of whatever values share.
struct Shared {
  uint32_t references = 1;
};

class Value {
 public:
  Value() = default;
  Value(const Value& other) : bits_(other.bits_) {
    if (bits_.shares) ++bits_.shared->references;
  }
  Value(Value&& other) noexcept : bits_(std::exchange(other.bits_, {})) {}
  Value& operator=(Value other) noexcept {
    std::swap(bits_, other.bits_);
    return *this;
  }
  ~Value() {
    if (bits_.shares && --bits_.shared->references == 0) destroy();
  }

  // `name`, which says in errors what was missing, and borrowed bytes must outlive the rendering.
  static Value undefined(std::string_view name);
  static Value borrowed(std::string_view bytes, bool trusted);
  static Value none() { return Value({.kind = Kind::kNone}); }
  static Value boolean(bool truth) { return Value({.kind = Kind::kBool, .integer = truth ? 1 : 0}); }
  static Value integer(int64_t number) { return Value({.kind = Kind::kInteger, .integer = number}); }
  static Value count(size_t number) { return integer(static_cast<int64_t>(number)); }
  static Value real(double number) { return Value({.kind = Kind::kFloat, .real = number}); }
  // Past the range of integers it computes as a float, but still prints every digit.
  static Value unsigned_integer(uint64_t number);
  static Value string(TextBuffer buffer);
  static Value string(const Text& text);
  static Value container(Kind kind, std::initializer_list<Value> items = {});

  Kind kind() const { return bits_.kind; }
  bool is(Kind kind) const { return bits_.kind == kind; }
  bool is_integral() const { return is(Kind::kInteger) || is(Kind::kBool); }
  bool is_number() const { return is_integral() || is(Kind::kFloat); }
  bool is_array() const { return is(Kind::kList) || is(Kind::kTuple); }
  bool is_container() const { return bits_.kind >= Kind::kList; }
  bool is_absent() const { return is(Kind::kNone) || is(Kind::kUndefined); }
  bool is_huge_integer() const { return bits_.huge; }

  // Each fails if the value is of another type.
  int64_t as_integer() const;
  double as_real() const;
  Text text() const;
  std::string_view bytes() const { return text().bytes(); }
  [[noreturn]] void fail_as_not(std::string_view wanted) const;

  uint64_t huge_integer() const { return static_cast<uint64_t>(bits_.integer); }
  std::string_view type_name() const;

  // A stretch of this string, by byte offsets.
  Value substring(size_t begin, size_t end) const;
  // What the `safe` filter gives. Adding another string to markup escapes that string for HTML.
  Value as_markup() const;
  bool is_markup() const { return bits_.markup; }

  // For containers only.
  Collection& contents() const;
  Vector<Value>& items() const;
  const Value* begin() const { return items().data(); }
  const Value* end() const { return begin() + items().size(); }

 private:
  struct Bits {
    Kind kind = Kind::kUndefined;
    bool shares : 1 = false;
    bool trusted : 1 = false;
    bool markup : 1 = false;
    bool huge : 1 = false;
    uint32_t size = 0;
    union {
      int64_t integer = 0;
      double real;
      const char* borrowed;
      Shared* shared;
    };
  };

  explicit Value(Bits bits) : bits_(bits) {}
  void destroy() const noexcept;

  Bits bits_;
};

struct Collection : Shared {
  Vector<Value> items;
  Value context;
  const Node* node = nullptr;
  Collection* previous = nullptr;
  Collection* next = nullptr;
};

inline Collection& Value::contents() const {
  CHECK(is_container());
  return *static_cast<Collection*>(bits_.shared);
}

inline Vector<Value>& Value::items() const { return contents().items; }

// Frees the containers of this thread's rendering without recursion, however they nest, and in the end frees those
// that refer to each other. It lives inside the RenderBudget and outlives every Value.
class Collector {
 public:
  Collector();
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector();

 private:
  friend class Value;
  void adopt(Collection* container);
  void discard(Collection* container);

  static inline constinit thread_local Collector* current_ = nullptr;
  Collection* live_ = nullptr;
  Collection* doomed_ = nullptr;
  bool freeing_ = false;
};

}  // namespace plimsoll::jinja

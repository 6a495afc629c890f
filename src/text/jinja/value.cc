#include "text/jinja/value.h"

#include <array>
#include <limits>

#include "text/jinja/unicode.h"

namespace plimsoll::jinja {
namespace {

struct SharedText : Shared {
  TextBuffer buffer;
};

template <class T>
T* create() {
  return std::construct_at(BudgetAllocator<T>().allocate(1));
}

template <class T>
void dispose(T* object) {
  std::destroy_at(object);
  BudgetAllocator<T>().deallocate(object, 1);
}

// One-byte strings borrow from here, so that looping over a string allocates little.
constexpr std::array<char, 256> kEveryByte = [] {
  std::array<char, 256> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i);
  return bytes;
}();

}  // namespace

Value Value::undefined(std::string_view name) {
  return Value({.size = static_cast<uint32_t>(name.size()), .borrowed = name.data()});
}

Value Value::borrowed(std::string_view bytes, bool trusted) {
  if (bytes.size() > std::numeric_limits<uint32_t>::max()) RenderBudget::check_text(bytes.size());
  const auto size = static_cast<uint32_t>(bytes.size());
  return Value({.kind = Kind::kString, .trusted = trusted, .size = size, .borrowed = bytes.data()});
}

Value Value::unsigned_integer(uint64_t number) {
  const auto bits = static_cast<int64_t>(number);
  return bits >= 0 ? integer(bits) : Value({.kind = Kind::kFloat, .huge = true, .integer = bits});
}

Value Value::string(TextBuffer buffer) {
  auto* shared = create<SharedText>();
  shared->buffer = std::move(buffer);
  return Value({.kind = Kind::kString, .shares = true, .shared = shared});
}

Value Value::string(const Text& text) {
  if (text.empty()) return borrowed("", false);
  if (text.size() == 1) {
    return borrowed({&kEveryByte[static_cast<unsigned char>(text.bytes()[0])], 1}, text.wholly_trusted());
  }
  TextBuffer buffer;
  buffer.reserve(text.size());
  buffer.append(text);
  return string(std::move(buffer));
}

Value Value::container(Kind kind, std::initializer_list<Value> items) {
  RenderBudget::spend(2);
  auto* shared = create<Collection>();
  Collector::current_->adopt(shared);
  Value value({.kind = kind, .shares = true, .shared = shared});
  shared->items.assign(items);
  return value;
}

int64_t Value::as_integer() const {
  if (!is_integral()) fail_as_not("an integer");
  return bits_.integer;
}

double Value::as_real() const {
  if (!is_number()) fail_as_not("a number");
  if (bits_.huge) return static_cast<double>(huge_integer());
  return is(Kind::kFloat) ? bits_.real : static_cast<double>(bits_.integer);
}

Text Value::text() const {
  if (!is(Kind::kString)) fail_as_not("a string");
  if (bits_.shares) return static_cast<const SharedText*>(bits_.shared)->buffer.text();
  return {{bits_.borrowed, bits_.size}, bits_.trusted};
}

void Value::fail_as_not(std::string_view wanted) const {
  if (is(Kind::kUndefined) && bits_.size > 0) fail("'{}' is undefined", excerpt({bits_.borrowed, bits_.size}));
  fail("expected {}, found {}", wanted, type_name());
}

std::string_view Value::type_name() const {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"an undefined value", "none", "a boolean", "an integer", "a float", "a string", "a list", "a tuple",
       "a generator", "a dict", "a namespace", "a scope", "a loop", "a macro", "a method", "a function"});
  return kNames[static_cast<size_t>(bits_.kind)];
}

Value Value::substring(size_t begin, size_t end) const {
  const Text whole = text();
  if (begin == 0 && end == whole.size()) return *this;
  const Text part = whole.between(begin, end);
  return bits_.shares ? string(part) : borrowed(part.bytes(), bits_.trusted);
}

Value Value::as_markup() const {
  Value markup = *this;
  markup.bits_.markup = true;
  return markup;
}

void Value::destroy() const noexcept {
  if (is(Kind::kString)) {
    dispose(static_cast<SharedText*>(bits_.shared));
  } else {
    Collector::current_->discard(&contents());
  }
}

Collector::Collector() { current_ = this; }

Collector::~Collector() {
  for (Collection* container = live_; container != nullptr; container = container->next) ++container->references;
  for (Collection* container = live_; container != nullptr; container = container->next) {
    container->items.clear();
    container->context = {};
  }
  while (live_ != nullptr) dispose(std::exchange(live_, live_->next));
  current_ = nullptr;
}

void Collector::adopt(Collection* container) {
  container->next = std::exchange(live_, container);
  if (container->next != nullptr) container->next->previous = container;
}

void Collector::discard(Collection* container) {
  (container->previous != nullptr ? container->previous->next : live_) = container->next;
  if (container->next != nullptr) container->next->previous = container->previous;
  container->next = std::exchange(doomed_, container);
  if (freeing_) return;
  freeing_ = true;
  while (doomed_ != nullptr) dispose(std::exchange(doomed_, doomed_->next));
  freeing_ = false;
}

}  // namespace plimsoll::jinja

// Errors are values: no Plimsoll function throws or aborts on bad input.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>

namespace plimsoll {

enum class ErrorKind : uint8_t {
  kFailed,      // the disk, the network or the system let us down
  kBadUsage,    // an argument or a request makes no sense
  kDoesNotFit,  // too little memory or context
  kBadModel,    // unreadable or unsupported model
  kBusy,        // there is no room now, but there will be
  kCancelled,
};

struct Error {
  ErrorKind kind = ErrorKind::kFailed;
  std::string message;  // the cause and, where there is one, the remedy
};

template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  bool ok() const { return state_.index() == 0; }
  const Error& error() const { return std::get<1>(state_); }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &std::get<0>(state_); }
  const T* operator->() const { return &std::get<0>(state_); }

 private:
  std::variant<T, Error> state_;
};

// A result without a value; `{}` is success.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Error error) : state_(std::move(error)) {}

  bool ok() const { return state_.index() == 0; }
  const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<std::monostate, Error> state_;
};

}  // namespace plimsoll

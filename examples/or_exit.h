// Plimsoll's errors are values. The examples print them and leave.
#pragma once

#include <plimsoll/result.h>

#include <cstdlib>
#include <iostream>

[[noreturn]] inline void fail(const std::string& message) {
  std::cerr << message << '\n';
  std::exit(1);
}

inline void or_exit(const plimsoll::Status& status) {
  if (!status.ok()) fail(status.error().message);
}

template <class T>
T or_exit(plimsoll::Result<T> result) {
  if (!result.ok()) fail(result.error().message);
  return *std::move(result);
}

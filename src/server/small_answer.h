#pragma once

#include <functional>

#include "base/json_writer.h"

namespace plimsoll::server {

// One that is made whole on the preprocessor's thread, and needs no engine.
struct SmallAnswer {
  Bytes heap;  // that `write` holds
  std::function<void(JsonWriter&)> write;
};

}  // namespace plimsoll::server

#pragma once

#include <memory>
#include <string_view>

#include "plimsoll/bytes.h"

namespace plimsoll::server {

// The server's standard error. A thread of its own does the writing, so a full disk or a pipe that nobody reads costs
// lines and holds up nobody. Copies share that thread.
class Log {
 public:
  static constexpr Bytes kStack = KiB(64), kHeap = KiB(128);

  Log();

  Status start(int file) const;
  // For any thread. It adds the line's end, and neither waits nor allocates.
  void write(std::string_view line) const noexcept;
  // Gives what is left a moment to be written, and ends the thread.
  void close() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace plimsoll::server

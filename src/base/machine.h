// What the machine allows this process, and what the process uses.
#pragma once

#include <cstdint>
#include <string>

#include "plimsoll/bytes.h"

namespace plimsoll {

struct MachineLimits {
  Bytes total;      // physical memory, or the tightest enclosing cgroup limit if that is less
  Bytes available;  // the least of available memory and every enclosing cgroup's room; page cache counts as free
  uint32_t cpus;    // the performance cores that affinity and every enclosing quota allow; at least 1
};

// Reads /proc and /sys/fs/cgroup (v1 and v2) below `root`, which tests point at fixture folders. With the real
// root, `available` also keeps within what RLIMIT_AS and RLIMIT_DATA leave.
Result<MachineLimits> read_machine_limits(const std::string& root = "/");

Bytes resident_bytes();
// The most memory this process has had resident since it was executed.
Bytes peak_resident_bytes();

// The loadable segments of the program and its libraries, with a library's large read-only tables counted in part.
Bytes mapped_code_bytes();

}  // namespace plimsoll

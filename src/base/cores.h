#pragma once

#include <cstdint>
#include <string>

namespace plimsoll {

// The physical cores that this process may use, without a hybrid processor's slow ones: every step would wait for
// those. With a file, of the machine that it describes in hwloc's XML. 0 if that is unknown.
uint32_t count_performance_cores(const std::string& topology_file = {});

}  // namespace plimsoll

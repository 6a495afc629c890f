#include "base/cores.h"

#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

namespace plimsoll {
namespace {

struct Core {
  bool is_atom = false;  // Intel's small cores. AMD's compact ones are full cores at a lower clock.
  long capacity = 0;     // as Linux rates it, if it does
};

Core describe(hwloc_topology_t topology, const hwloc_obj& core) {
  unsigned count = 0;
  hwloc_info_s* facts = nullptr;
  const int kind = hwloc_cpukinds_get_by_cpuset(topology, core.cpuset, 0);
  if (kind >= 0) hwloc_cpukinds_get_info(topology, static_cast<unsigned>(kind), nullptr, nullptr, &count, &facts, 0);
  Core described;
  for (unsigned i = 0; i < count; ++i) {
    const std::string_view name = facts[i].name, value = facts[i].value;
    if (name == "CoreType") described.is_atom = value == "IntelAtom" || value == "IntelLowPower";
    if (name == "LinuxCapacity") described.capacity = std::strtol(facts[i].value, nullptr, 10);
  }
  return described;
}

}  // namespace

uint32_t count_performance_cores(const std::string& topology_file) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return 0;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology, hwloc_topology_destroy);
  const int chosen = topology_file.empty()
                         ? hwloc_topology_set_flags(
                               topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING)
                         : hwloc_topology_set_xml(topology, topology_file.c_str());
  if (chosen != 0 || hwloc_topology_load(topology) != 0) return 0;

  std::vector<Core> cores;
  for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_CORE, core)) != nullptr;)
    cores.push_back(describe(topology, *core));
  if (!std::ranges::all_of(cores, &Core::is_atom)) std::erase_if(cores, [](const Core& core) { return core.is_atom; });
  if (cores.empty()) return 0;
  const long best = std::ranges::max(cores, {}, &Core::capacity).capacity;
  return static_cast<uint32_t>(
      std::ranges::count_if(cores, [&](const Core& core) { return 4 * core.capacity >= 3 * best; }));
}

}  // namespace plimsoll

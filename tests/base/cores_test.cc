#include "base/cores.h"

#include <gtest/gtest.h>
#include <hwloc.h>

#include <vector>

#include "support/scratch_folder.h"

namespace plimsoll {
namespace {

struct Kind {
  const char* processors;
  std::string name, value;
};

uint32_t cores_of(const char* shape, std::vector<Kind> kinds = {}) {
  const ScratchFolder folder;
  const std::string file = folder.path() + "/machine.xml";
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  EXPECT_EQ(hwloc_topology_set_synthetic(topology, shape), 0);
  hwloc_topology_load(topology);
  hwloc_bitmap_t set = hwloc_bitmap_alloc();
  for (Kind& kind : kinds) {
    hwloc_info_s fact{kind.name.data(), kind.value.data()};
    hwloc_bitmap_list_sscanf(set, kind.processors);
    EXPECT_EQ(hwloc_cpukinds_register(topology, set, -1, 1, &fact, 0), 0);
  }
  hwloc_bitmap_free(set);
  hwloc_topology_export_xml(topology, file.c_str(), 0);
  hwloc_topology_destroy(topology);
  return count_performance_cores(file);
}

TEST(Cores, SiblingThreadsCountOnce) { EXPECT_EQ(cores_of("package:2 core:8 pu:2"), 16); }

TEST(Cores, SlowOnesCountOnlyIfThereAreNoOthers) {
  EXPECT_EQ(cores_of("core:14 pu:2", {{"0-11", "CoreType", "IntelCore"},
                                      {"12-23", "CoreType", "IntelAtom"},
                                      {"24-27", "CoreType", "IntelLowPower"}}),
            6);
  EXPECT_EQ(cores_of("core:4 pu:1", {{"0-3", "CoreType", "IntelAtom"}}), 4);
  EXPECT_EQ(
      cores_of("core:8 pu:1",
               {{"0-3", "LinuxCapacity", "420"}, {"4-6", "LinuxCapacity", "870"}, {"7", "LinuxCapacity", "1024"}}),
      4);
}

TEST(Cores, FavouredOnesAreNoKindOfTheirOwn) {
  EXPECT_EQ(cores_of("core:8 pu:1", {{"0-1", "FrequencyMaxMHz", "5200"}, {"2-7", "FrequencyMaxMHz", "4900"}}), 8);
}

TEST(Cores, AreKnownHere) {
  EXPECT_GE(count_performance_cores(), 1);
  EXPECT_EQ(count_performance_cores("no such file"), 0);
}

}  // namespace
}  // namespace plimsoll

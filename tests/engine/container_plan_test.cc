// From a container's files to the plan that a command without flags gets.
#include "engine/model_parts.h"
#include "model/blocks/moe.h"
#include "plan/planner.h"
#include "support/scratch_folder.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

// 1 GiB and 2 CPUs on the parent of the process's cgroup, on a host with 64 GiB and 16.
Plan plan_in_container(Bytes used, Bytes page_cache) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 50331648 kB\n");
  root.write("sys/devices/system/cpu/online", "0-15\n");
  root.write("proc/self/cgroup", "0::/pod/app\n");
  root.write("proc/self/mountinfo", "30 21 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
  root.write("sys/fs/cgroup/pod/memory.max", std::to_string(GiB(1).count()));
  root.write("sys/fs/cgroup/pod/cpu.max", "200000 100000\n");
  root.write("sys/fs/cgroup/pod/memory.current", std::to_string((used + page_cache).count()));
  root.write("sys/fs/cgroup/pod/memory.stat", "inactive_file " + std::to_string(page_cache.count()) + '\n');
  root.write("sys/fs/cgroup/pod/app/memory.max", "max\n");

  // With this many layers, it would gladly take more.
  ModelSpec spec = tiny_model("quantized.gguf").parts().spec;
  const Sublayer attention = spec.trunk[0], feed_forward = spec.trunk[1];
  while (spec.trunk.size() < 400)
    spec.trunk.insert(spec.trunk.end(), {attention, {feed_forward.residual, *feed_forward.block.as<modeling::Moe>()}});
  return must(plan_workload(spec, {}, {}, must(read_machine_limits(root.path()))));
}

TEST(PlanInAContainer, KeepsWithinItsParentsMemoryAndQuota) {
  const Plan plan = plan_in_container(MiB(24), Bytes());
  ASSERT_TRUE(plan.fits());
  EXPECT_GT(plan.experts, GiB(1));
  EXPECT_EQ(plan.limit, MiB(900));
  EXPECT_LE(plan.planned, plan.limit);
  EXPECT_EQ(plan.options.threads, 2U);
}

TEST(PlanInAContainer, IsTheSameWhenPageCacheFillsIt) {
  const Plan cold = plan_in_container(MiB(24), Bytes()), warm = plan_in_container(MiB(24), MiB(990));
  EXPECT_EQ(warm.limit, cold.limit);
  EXPECT_EQ(warm.planned, cold.planned);
  EXPECT_EQ(warm.pool, cold.pool);
  EXPECT_EQ(warm.options.context, cold.options.context);
  EXPECT_LT(plan_in_container(MiB(524), Bytes()).planned, cold.planned);
}

}  // namespace
}  // namespace plimsoll

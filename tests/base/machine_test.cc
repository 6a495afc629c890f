#include "base/machine.h"

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>

#include "support/scratch_folder.h"

namespace plimsoll {
namespace {

using ::testing::ExitedWithCode;

std::string line(Bytes bytes) { return std::to_string(bytes.count()) + '\n'; }

// A host with 64 GiB, 48 of them available, and 16 CPUs.
class Machine : public ::testing::Test {
 protected:
  Machine() {
    write("proc/meminfo", "MemTotal:       67108864 kB\nMemFree:         1048576 kB\nMemAvailable:   50331648 kB\n");
    write("sys/devices/system/cpu/online", "0-11,14,16-18\n");
  }

  void write(const std::string& name, const std::string& text) { root_.write(name, text); }
  void write_cgroup(const std::string& name, const std::string& text) { write("sys/fs/cgroup/" + name, text); }

  void join_v2(const std::string& cgroup, const std::string& top = "/") {
    write("proc/self/cgroup", "0::" + cgroup + '\n');
    write("proc/self/mountinfo", "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 21 0:26 " + top +
                                     " /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  }

  // With an empty v2 hierarchy alongside, as systemd mounts them.
  void join_v1(const std::string& cgroup, const std::string& top = "/") {
    write("proc/self/cgroup", "5:cpuset:/\n4:memory:" + cgroup + "\n2:cpu,cpuacct:" + cgroup + "\n0::/\n");
    std::string mounts = "31 30 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n";
    mounts += "32 30 0:28 " + top + " /sys/fs/cgroup/memory rw master:9 - cgroup cgroup rw,memory\n";
    mounts += "33 30 0:29 " + top + " /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";
    write("proc/self/mountinfo", mounts + "34 30 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
  }

  void expect_limits(Bytes total, Bytes available, uint32_t cpus) {
    const Result<MachineLimits> limits = read_machine_limits(root_.path());
    ASSERT_TRUE(limits.ok());
    EXPECT_EQ(limits->total.count(), total.count());
    EXPECT_EQ(limits->available.count(), available.count());
    EXPECT_EQ(limits->cpus, cpus);
  }

  ScratchFolder root_;
};

TEST_F(Machine, WithoutCgroupsHasTheHostsLimits) { expect_limits(GiB(64), GiB(48), 16); }

TEST_F(Machine, WithoutMeminfoIsAnError) {
  write("proc/meminfo", "");
  const Result<MachineLimits> limits = read_machine_limits(root_.path());
  ASSERT_FALSE(limits.ok());
  EXPECT_THAT(limits.error().message, ::testing::HasSubstr("/proc/meminfo"));
}

TEST_F(Machine, V2ObeysAParent) {
  join_v2("/pod/app");
  write_cgroup("pod/memory.max", line(GiB(1)));
  write_cgroup("pod/memory.current", line(MiB(100)));
  write_cgroup("pod/cpu.max", "200000 100000\n");
  write_cgroup("pod/app/memory.max", "max\n");
  write_cgroup("pod/app/memory.current", line(MiB(10)));
  write_cgroup("pod/app/cpu.max", "max 100000\n");
  write_cgroup("pod/other/memory.max", line(MiB(1)));
  expect_limits(GiB(1), MiB(924), 2);
}

TEST_F(Machine, V2TakesTheLeastRoomAndTheLeastLimitFromDifferentLevels) {
  join_v2("/pod/app");
  write_cgroup("pod/memory.max", line(GiB(8)));
  write_cgroup("pod/memory.current", line(GiB(7)));
  write_cgroup("pod/app/memory.high", line(GiB(4)));
  expect_limits(GiB(4), GiB(1), 16);
  write_cgroup("pod/memory.current", line(GiB(9)));
  expect_limits(GiB(4), Bytes(0), 16);
}

TEST_F(Machine, V2CountsPageCacheAsFreeButNotTmpfs) {
  join_v2("/");
  write_cgroup("memory.max", line(GiB(8)));
  write_cgroup("memory.current", line(GiB(1)));
  write_cgroup("memory.stat", "file " + line(GiB(1)) + "shmem " + line(GiB(1)) + "inactive_file 0\nactive_file 0\n");
  expect_limits(GiB(8), GiB(7), 16);
  write_cgroup("memory.current", line(GiB(8)));
  write_cgroup("memory.stat", "file " + line(GiB(8)) + "shmem " + line(GiB(1)) + "inactive_file " + line(GiB(3)) +
                                  "active_file " + line(GiB(4)));
  expect_limits(GiB(8), GiB(7), 16);
}

TEST_F(Machine, V2NeverRaisesTheHostsLimits) {
  join_v2("/");
  write_cgroup("memory.max", line(GiB(100)));
  write_cgroup("cpu.max", "3200000 100000\n");
  expect_limits(GiB(64), GiB(48), 16);
}

TEST_F(Machine, RoundsAQuotaDownButNotToNothing) {
  join_v2("/");
  write_cgroup("cpu.max", "250000 100000\n");
  expect_limits(GiB(64), GiB(48), 2);
  write_cgroup("cpu.max", "10000 100000\n");
  expect_limits(GiB(64), GiB(48), 1);
}

TEST_F(Machine, V2FindsItselfInAMountedSubtreeWithOddNames) {
  join_v2(R"(/my\x2dbox 1/a:b)", R"(/my\134x2dbox\0401)");
  write_cgroup("a:b/memory.max", line(GiB(2)));
  expect_limits(GiB(2), GiB(2), 16);
}

TEST_F(Machine, V2ReadsOnlyTheTopFromOutsideTheNamespace) {
  join_v2("/../other");
  write_cgroup("memory.max", line(GiB(2)));
  write("sys/fs/other/memory.max", line(MiB(1)));
  expect_limits(GiB(2), GiB(2), 16);
}

TEST_F(Machine, V1ObeysAParentAndCountsPageCacheAsFree) {
  join_v1("/pod/app");
  write_cgroup("memory/pod/memory.limit_in_bytes", line(GiB(1)));
  write_cgroup("memory/pod/memory.usage_in_bytes", line(MiB(1000)));
  write_cgroup("memory/pod/memory.stat", "inactive_file 0\nactive_file 0\ntotal_inactive_file " + line(MiB(500)) +
                                             "total_active_file " + line(MiB(400)));
  write_cgroup("memory/pod/app/memory.limit_in_bytes", "9223372036854771712\n");
  write_cgroup("cpu,cpuacct/pod/cpu.cfs_quota_us", "200000\n");
  write_cgroup("cpu,cpuacct/pod/cpu.cfs_period_us", "100000\n");
  write_cgroup("cpu,cpuacct/pod/app/cpu.cfs_quota_us", "-1\n");
  write_cgroup("cpu,cpuacct/pod/app/cpu.cfs_period_us", "100000\n");
  expect_limits(GiB(1), MiB(924), 2);
}

TEST_F(Machine, V1InAContainerObeysAnAncestorOutOfSight) {
  join_v1("/docker/abc", "/docker/abc");
  write_cgroup("memory/memory.limit_in_bytes", line(GiB(4)));
  write_cgroup("memory/memory.usage_in_bytes", line(GiB(1)));
  expect_limits(GiB(4), GiB(3), 16);
  write_cgroup("memory/memory.stat", "hierarchical_memory_limit " + line(GiB(2)));
  expect_limits(GiB(2), GiB(1), 16);
}

// The rest look at a real process: a child, where they change its limits.

[[noreturn]] void exit_with_whether(bool holds) { _exit(holds ? 0 : 1); }

void* map_bytes(Bytes size) {
  return mmap(nullptr, size.count(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// Lowers the limit until it binds, then checks that what is reported is just what can be mapped.
bool available_is_what_rlimit_leaves(int resource) {
  const Bytes unlimited = read_machine_limits()->available;
  Bytes available = unlimited;
  for (Bytes limit = GiB(1 << 18); available > Bytes(unlimited.count() / 2); limit -= Bytes(limit.count() / 64)) {
    const rlimit setting{.rlim_cur = limit.count(), .rlim_max = limit.count()};
    setrlimit(resource, &setting);
    available = read_machine_limits()->available;
    if (limit < MiB(1)) return false;
  }
  return map_bytes(available + MiB(2)) == MAP_FAILED && map_bytes(available - MiB(2)) != MAP_FAILED;
}

TEST(ThisProcessDeathTest, KeepsWithinResourceLimits) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "the sanitizer needs more address space than these limits leave";
#endif
  EXPECT_EXIT(exit_with_whether(available_is_what_rlimit_leaves(RLIMIT_AS)), ExitedWithCode(0), "");
  EXPECT_EXIT(exit_with_whether(available_is_what_rlimit_leaves(RLIMIT_DATA)), ExitedWithCode(0), "");
}

uint32_t cpus_when_pinned() {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  return read_machine_limits()->cpus;
}

TEST(ThisProcessDeathTest, KeepsWithinItsAffinity) {
  EXPECT_EXIT(exit_with_whether(cpus_when_pinned() == 1), ExitedWithCode(0), "");
}

TEST(ThisProcessDeathTest, RemembersItsOwnPeakButNotItsParents) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // the child is this program, executed again up to EXPECT_EXIT
  const Bytes at_start = peak_resident_bytes();
  const Bytes size = MiB(128);
  void* block = map_bytes(size);
  ASSERT_NE(block, MAP_FAILED);
  std::memset(block, 1, size.count());
  EXPECT_EXIT(exit_with_whether(at_start > Bytes(0) && at_start < size), ExitedWithCode(0), "");
  munmap(block, size.count());
  EXPECT_GE(peak_resident_bytes().count(), size.count());
}

TEST(ThisProcess, CountsItsLibrariesAsCode) {
  EXPECT_GT(mapped_code_bytes().count(), MiB(2).count());  // the C and C++ libraries alone
  EXPECT_LT(mapped_code_bytes().count(), MiB(256).count());
}

}  // namespace
}  // namespace plimsoll

#include "io/disk.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <atomic>
#include <csignal>
#include <map>
#include <thread>

#include "io/disk_fixture.h"
#include "io/transfer.h"
#include "support/faulty_disk.h"

namespace {
std::atomic<size_t> allocations;
}  // namespace

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }

namespace plimsoll {
namespace {

using ::testing::AllOf;
using ::testing::ExitedWithCode;
using ::testing::HasSubstr;

class EveryDisk : public DiskFixture, public ::testing::WithParamInterface<DiskOptions> {
 protected:
  void evict() const {
    const int descriptor = ::open(paths_[0].c_str(), O_RDONLY);
    fsync(descriptor);
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    close(descriptor);
  }

  size_t cached_pages() const {
    const int descriptor = ::open(paths_[0].c_str(), O_RDONLY);
    void* view = mmap(nullptr, contents_.size(), PROT_READ, MAP_SHARED, descriptor, 0);
    std::vector<unsigned char> pages(kBlocks + 1);
    EXPECT_EQ(mincore(view, contents_.size(), pages.data()), 0);
    munmap(view, contents_.size());
    close(descriptor);
    return std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; });
  }
};

std::string option_name(const ::testing::TestParamInfo<DiskOptions>& info) {
  return std::array{"Best", "Pool", "Buffered"}[info.index];
}

INSTANTIATE_TEST_SUITE_P(, EveryDisk,
                         ::testing::Values(DiskOptions{}, DiskOptions{.allow_io_uring = false},
                                           DiskOptions{.allow_direct = false}),
                         option_name);

TEST_P(EveryDisk, CompletesEachReadOnceUnderRandomUse) {
  const auto disk = open(GetParam());
  std::mt19937 random(2);
  std::map<uint64_t, Read> flying;
  std::array<Completion, 9> out{};
  for (int step = 0; step < 500 || !flying.empty(); ++step) {
    std::vector<Read> batch;
    for (size_t tries = step < 500 ? random() % 8 : 0; tries > 0; --tries) {
      const uint64_t first = random() % Disk::kDepth * 8;
      const Read read = blocks(first, random() % 9);
      if (!flying.emplace(first, read).second) continue;
      std::memset(read.destination, 0, read.size);
      batch.push_back(read);
    }
    disk->submit(batch);
    const bool wait = random() % 2 == 0;
    const size_t count = disk->reap(std::span(out).first(1 + random() % out.size()), wait);
    ASSERT_TRUE(count > 0 || !wait || flying.empty());
    for (const Completion& completion : std::span(out).first(count)) {
      const auto entry = flying.extract(completion.tag);
      ASSERT_TRUE(entry && completion.status.ok() && arrived(entry.mapped()));
    }
  }
  EXPECT_EQ(disk->reap(out, true), 0U);
}

TEST_P(EveryDisk, ReadsAFullQueueWithoutTheHeap) {
  const auto disk = open(GetParam());
  const std::vector<Read> reads = full_queue();
  const size_t before = allocations;
  disk->submit(reads);
  const size_t succeeded = drain(*disk);
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(succeeded, Disk::kDepth);
  EXPECT_TRUE(all_arrived());
}

TEST_P(EveryDisk, ReadsPastTheEndOnlyWhatIsNotNeeded) {
  const auto disk = open(GetParam());
  Read read = blocks(0, kBlocks + 2);
  read.needed = contents_.size();
  EXPECT_TRUE(read_one(*disk, read).ok());
  EXPECT_TRUE(arrived(read));

  ++read.needed;
  const Status status = read_one(*disk, read);
  ASSERT_FALSE(status.ok());
  EXPECT_THAT(status.error().message, AllOf(HasSubstr(paths_[0]), HasSubstr("truncated")));
  EXPECT_FALSE(read_one(*disk, blocks(kBlocks + 1, 1)).ok());
}

TEST_P(EveryDisk, ReportsTheSystemsErrorAndCarriesOn) {
  const auto disk = open(GetParam());
  void* read_only = mmap(nullptr, kBlock, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Read read = blocks(3, 1);
  read.destination = static_cast<std::byte*>(read_only);
  const Status status = read_one(*disk, read);
  munmap(read_only, kBlock);
  ASSERT_FALSE(status.ok());
  EXPECT_THAT(status.error().message, AllOf(HasSubstr(paths_[0]), HasSubstr(describe_errno(EFAULT))));
  EXPECT_TRUE(read_one(*disk, blocks(3, 1)).ok());
}

TEST_P(EveryDisk, LeavesNothingInThePageCache) {
  ASSERT_GT(cached_pages(), 0U);
  evict();
  if (cached_pages() > 0) GTEST_SKIP() << "this file system keeps its files in memory";
  const auto disk = open(GetParam());
  for (uint64_t first = 0; first < 64; first += 4) {  // in sequence, which invites reading ahead
    ASSERT_TRUE(read_one(*disk, blocks(first, 4)).ok());
    ASSERT_EQ(cached_pages(), 0U);
  }
  ASSERT_TRUE(read_one(*disk, blocks(101, 700)).ok());
  EXPECT_EQ(cached_pages(), 0U);
}

TEST_P(EveryDisk, WaitsForItsReadsWhenDestroyed) {
  open(GetParam())->submit(full_queue());
  EXPECT_TRUE(all_arrived());
}

TEST_P(EveryDisk, FinishesTheReadsOfAThreadThatHasEnded) {
  const auto disk = open(GetParam());
  std::thread([&] { disk->submit(full_queue()); }).join();
  EXPECT_EQ(drain(*disk), Disk::kDepth);
  EXPECT_TRUE(all_arrived());
}

TEST_P(EveryDisk, IsNotDisturbedBySignals) {
  const auto disk = open(GetParam());
  static std::atomic<int> signals;
  signals = 0;
  struct sigaction action{}, previous{};  // without SA_RESTART, as for Ctrl-C
  action.sa_handler = [](int) { ++signals; };
  sigaction(SIGALRM, &action, &previous);
  const itimerval often{.it_interval = {.tv_usec = 200}, .it_value = {.tv_usec = 200}}, never{};
  setitimer(ITIMER_REAL, &often, nullptr);
  while (signals < 200 && !HasFailure()) {
    forget();
    disk->submit(full_queue());
    EXPECT_EQ(drain(*disk), Disk::kDepth);
    EXPECT_TRUE(all_arrived());
  }
  setitimer(ITIMER_REAL, &never, nullptr);
  sigaction(SIGALRM, &previous, nullptr);
}

using OpenDisk = DiskFixture;

TEST_F(OpenDisk, NamesAPathThatIsNoFile) {
  const std::string pipe = folder_.path() + "/pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  for (const std::string& path : {folder_.path() + "/absent", folder_.path(), pipe}) {
    const auto disk = open_disk(std::array{paths_[0], path});
    ASSERT_FALSE(disk.ok());
    EXPECT_EQ(disk.error().kind, ErrorKind::kBadModel);
    EXPECT_THAT(disk.error().message, HasSubstr(path));
  }
}

TEST_F(OpenDisk, BuffersOnlyTheFileThatLacksDirectReads) {
  if (!open()->method().ends_with("direct")) GTEST_SKIP() << "this file system has no direct reads";
  paths_.emplace_back("/proc/version");
  const auto disk = open();
  EXPECT_EQ(disk->method(), "pread pool, partly buffered");
  Read read = blocks(0, 1);
  EXPECT_TRUE(read_one(*disk, read).ok() && arrived(read));
  read.file = 1;
  read.needed = 5;
  EXPECT_TRUE(read_one(*disk, read).ok());
  EXPECT_EQ(std::memcmp(read.destination, "Linux", 5), 0);
}

TEST_F(OpenDisk, ResumesShortAndInterruptedReadsAtABlock) {
  const std::array files{*DiskFile::open(paths_[0], true)};
  Transfer transfer(blocks(2, 3), files);
  transfer.advance(-EINTR);
  transfer.advance(kBlock + 512);
  ASSERT_FALSE(transfer.finished());
  EXPECT_EQ(transfer.next_piece().offset, 3 * kBlock);
  EXPECT_EQ(transfer.next_piece().size, 2 * kBlock);
  EXPECT_EQ(transfer.next_piece().destination, blocks(3, 1).destination);
  transfer.advance(2 * kBlock);
  EXPECT_TRUE(transfer.finished() && transfer.completion().status.ok());
}

// Each of these runs in a child process, which forbids itself a system call as a container would.
class SandboxDeathTest : public DiskFixture {
 protected:
  static void forbid(uint32_t call) {
    std::array<sock_filter, 4> filter{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{.len = filter.size(), .filter = filter.data()};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  }

  // Prints the method and the number of reads that succeeded.
  [[noreturn]] void read_and_exit(std::unique_ptr<Disk> disk) {
    disk->submit(full_queue());
    std::fprintf(stderr, "%s: %zu.", disk->method().c_str(), drain(*disk));
    disk.reset();
    _exit(all_arrived() ? 0 : 1);
  }
};

TEST_F(SandboxDeathTest, UsesThePoolWhereIoUringIsForbidden) {
  EXPECT_EXIT((forbid(SYS_io_uring_setup), read_and_exit(open())), ExitedWithCode(0), "pread pool.*: 128");
  EXPECT_EXIT((forbid(SYS_io_uring_enter), read_and_exit(open())), ExitedWithCode(0), "pread pool.*: 128");
}

TEST_F(SandboxDeathTest, FailsReadsThatTheRingRefuses) {
  if (!open()->method().starts_with("io_uring")) GTEST_SKIP() << "io_uring is not available here";
  const auto forbid_once_open = [this] {
    auto disk = open();
    forbid(SYS_io_uring_enter);
    read_and_exit(std::move(disk));
  };
  EXPECT_EXIT(forbid_once_open(), ExitedWithCode(1), "io_uring, direct: 0");
}

class Faulty : public DiskFixture {
 protected:
  std::vector<uint64_t> completion_order(uint64_t seed) {
    FaultyDisk disk(open(), {.seed = seed});
    disk.submit(full_queue());
    std::vector<uint64_t> tags;
    Completion completion{};
    while (disk.in_flight() > 0) {
      if (disk.reap({&completion, 1}, false) == 1) tags.push_back(completion.tag);
    }
    EXPECT_TRUE(all_arrived() && !disk.fired());
    return tags;
  }
};

TEST_F(Faulty, ReordersByItsSeed) {
  EXPECT_EQ(completion_order(1), completion_order(1));
  EXPECT_NE(completion_order(1), completion_order(2));
}

TEST_F(Faulty, FailsExactlyTheChosenRead) {
  FaultyDisk disk(open(), {.fail_at = 2});
  for (uint64_t n = 0; n < 5; ++n) {
    EXPECT_EQ(read_one(disk, blocks(n, 1)).ok(), n != 2);
    EXPECT_EQ(arrived(blocks(n, 1)), n != 2);
    EXPECT_EQ(disk.fired(), n >= 2);
  }
}

}  // namespace
}  // namespace plimsoll

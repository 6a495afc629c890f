// Faults in the system's own reads, from opening a model to the end of a reply: headers, weights and the disk cache.
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "engine/engine_parts.h"
#include "support/scratch_folder.h"
#include "support/test_engine.h"

namespace {

enum class Fault : uint8_t { kError, kEndOfFile, kShort, kInterrupted };

std::atomic<Fault> fault;
std::atomic<int64_t> reads_before_fault = -1;  // negative once it has come

}  // namespace

// This takes the C library's place throughout the program.
extern "C" ssize_t pread(int file, void* out, size_t size, off_t offset) {
  const ssize_t count = syscall(SYS_pread64, file, out, size, offset);
  if (reads_before_fault-- != 0 || count <= 0) return count;
  const ssize_t kept = fault == Fault::kShort ? count / 2 + 1 : 0;
  std::memset(static_cast<char*>(out) + kept, 0xff, static_cast<size_t>(count - kept));
  if (fault == Fault::kShort || fault == Fault::kEndOfFile) return kept;
  errno = fault == Fault::kError ? EIO : EINTR;
  return -1;
}

namespace plimsoll {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

size_t open_files() { return static_cast<size_t>(std::distance(fs::directory_iterator("/proc/self/fd"), {})); }

class EverySystemRead : public testing::TestWithParam<std::tuple<const char*, Fault>> {
 protected:
  Result<Reply> open_and_ask(const Request& request) const {
    TRY_ASSIGN(const Model model, Model::open(path_));
    TRY_ASSIGN(const Plan plan, make_plan(model, options_));
    TRY_ASSIGN(auto disk, open_disk(model.parts().catalogue.files, {.allow_io_uring = false}));
    TRY_ASSIGN(Engine engine, load_engine(model, plan, std::move(disk)));
    return engine.generate(request);
  }

  const std::string path_ = std::string(PLIMSOLL_TEST_MODELS "/") + std::get<0>(GetParam());
  const ScratchFolder scratch_;
  const Options options_ =
      tight(must(Model::open(path_)), {.context = 128, .threads = 1, .cache_dir = scratch_.path()}, KiB(256));
};

TEST_P(EverySystemRead, GivesTheSameBitsOrNamesTheFile) {
  const Request request = sampled_request(random_tokens(1, 2), 2);
  const Reply expected = must(open_and_ask(request));
  const size_t files = open_files();
  fault = std::get<1>(GetParam());
  const bool passes = fault == Fault::kShort || fault == Fault::kInterrupted;
  int errors = 0, cache_misses = 0;
  for (int64_t n = 0;; ++n) {
    reads_before_fault = n;
    const Result<Reply> reply = open_and_ask(request);
    if (reads_before_fault.exchange(-1) >= 0) break;
    ASSERT_EQ(open_files(), files);
    if (reply.ok()) {
      EXPECT_TRUE(same_bits(*reply, expected)) << n;
      cache_misses += reply->cached_tokens < 2;
    } else {
      EXPECT_THAT(reply.error().message, HasSubstr(path_));
      EXPECT_THAT(reply.error().message, HasSubstr(fault == Fault::kError ? "Input/output error" : "truncated"));
      ++errors;
    }
  }
  EXPECT_TRUE(passes ? errors + cache_misses == 0 : errors > 50 && cache_misses > 0) << errors << ' ' << cache_misses;
}

INSTANTIATE_TEST_SUITE_P(Faults, EverySystemRead,
                         testing::Combine(testing::Values("qwen3moe.gguf", "qwen3moe"),
                                          testing::Values(Fault::kError, Fault::kEndOfFile, Fault::kShort,
                                                          Fault::kInterrupted)));

}  // namespace
}  // namespace plimsoll

// A model's files are written to, or only handled, while it is in use.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "base/write_watch.h"
#include "engine/engine_parts.h"
#include "support/scratch_folder.h"
#include "support/sequence_twin.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

constexpr const char* kOriginal = PLIMSOLL_TEST_MODELS "/qwen3moe.gguf";

// Reading first maps the page for writing too, so that in memory no fault tells the kernel of the write.
void edit_through_mapping(const std::string& path, uint64_t offset) {
  const Descriptor file(open(path.c_str(), O_RDWR));
  const size_t size = fs::file_size(path);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  volatile char* byte = static_cast<char*>(memory) + offset;
  *byte = static_cast<char>(*byte ^ 1);
  munmap(memory, size);
}

class ModelChange : public testing::Test {
 protected:
  ModelChange() {
    fs::copy(kOriginal, path_);
    fs::last_write_time(path_, written_);
    options_.cache_dir = scratch_.path();
    options_.parallel = 2;
  }

  void overwrite(std::string_view bytes) const {
    std::fstream(path_, std::ios::in | std::ios::out).seekp(-std::ssize(bytes), std::ios::end) << bytes;
  }
  auto names_the_file() const { return AllOf(HasSubstr(path_), HasSubstr("has changed")); }

  ScratchFolder scratch_;
  const std::string path_ = scratch_.path() + "/model.gguf";
  const fs::file_time_type written_ = fs::file_time_type::clock::now() - std::chrono::hours(1);
  Options options_ = roomy_options();
  const Request request_ = sampled_request(random_tokens(1, 70), 3);
};

TEST_F(ModelChange, FailsRunningWaitingAndLaterRequestsAndKeepsNothingOfThem) {
  const Model model = must(Model::open(path_));
  Engine engine = must(Engine::load(model, options_));
  Sequence sequence = engine.new_sequence();
  std::vector<std::string> errors;
  for (uint32_t i = 0; i < 3; ++i) {
    Request request = sampled_request(random_tokens(i, 70), 3);
    request.keep_going = [&](uint32_t done) {  // in the middle of the first step
      if (done > 0) overwrite("new!");
      return true;
    };
    request.on_token = [](const ReplyToken&) { return ADD_FAILURE(), true; };
    must(engine.submit(request,
                       [&](const Result<Reply>& reply) { errors.push_back(reply.ok() ? "" : reply.error().message); }));
  }
  must(model.check_unchanged());
  while (engine.step()) continue;
  engine.flush();
  EXPECT_THAT(errors, AllOf(testing::SizeIs(3), testing::Each(names_the_file())));
  EXPECT_EQ(engine.statistics().prefixes + engine.statistics().context + engine.statistics().cache_dir_written,
            Bytes());

  fs::copy(kOriginal, path_, fs::copy_options::overwrite_existing);
  fs::last_write_time(path_, written_);
  EXPECT_THAT(message_of(model.check_unchanged()), names_the_file()) << "it may still hold experts of the other";
  EXPECT_THAT(engine.generate(request_).error().message, names_the_file());
  EXPECT_THAT(message_of(feed(engine, sequence, request_.prompt)), names_the_file());
}

TEST_F(ModelChange, IsNoticedEvenIfTheOldTimeIsPutBack) {
  const Model model = must(Model::open(path_));
  Engine engine = must(Engine::load(model, options_));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // past a coarse clock's tick
  overwrite("new!");
  fs::last_write_time(path_, written_);
  EXPECT_THAT(message_of(model.check_unchanged()), names_the_file());
}

TEST_F(ModelChange, HandlingTheFileIsNone) {
  const Model model = must(Model::open(path_));
  Engine engine = must(Engine::load(model, tight(model, options_)));
  const Reply expected = must(must(Engine::load(must(Model::open(kOriginal)), roomy_options())).generate(request_));
  fs::permissions(path_, fs::perms::owner_read);
  must(model.check_unchanged());
  fs::create_hard_link(path_, path_ + ".link");
  fs::rename(path_, path_ + ".old");
  scratch_.write("model.gguf", "another model");
  must(model.check_unchanged());
  fs::remove(path_ + ".old");
  fs::remove(path_ + ".link");
  EXPECT_TRUE(same_bits(must(engine.generate(request_)), expected));
  EXPECT_FALSE(saved(engine.new_sequence()).empty());
}

TEST_F(ModelChange, AnotherFileUnderItsNameIsNotLoadedWithItsHeaders) {
  const Model model = must(Model::open(path_));
  fs::remove(path_);
  fs::copy(kOriginal, path_);
  EXPECT_THAT(Engine::load(model, options_).error().message, names_the_file());
}

TEST_F(ModelChange, AnEditThroughAMappingIsNoticedOnDiskAndInMemory) {
  const Descriptor in_memory(memfd_create("model", MFD_CLOEXEC));
  ASSERT_TRUE(lives_in_memory(in_memory.number()));
  const std::string memory_path = "/proc/self/fd/" + std::to_string(in_memory.number());
  std::ofstream(memory_path) << std::ifstream(kOriginal).rdbuf();
  for (const std::string& path : {path_, memory_path}) {
    const Model model = must(Model::open(path));
    const auto cached = [&] {
      return must(must(Engine::load(must(Model::open(path)), options_)).generate(request_)).cached_tokens;
    };
    EXPECT_EQ(cached(), 0);
    EXPECT_EQ(cached(), 70);
    edit_through_mapping(path, model.parts().catalogue.find("blk.0.attn_norm.weight")->offset);
    EXPECT_THAT(message_of(model.check_unchanged()), HasSubstr("has changed")) << path;
    EXPECT_EQ(cached(), 0) << path;
  }
}

}  // namespace
}  // namespace plimsoll

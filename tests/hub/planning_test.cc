// From an "hf:" name to a plan, and then to an engine.
#include "hub/hub_fixture.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

TEST_F(Hub, APlanFromHeadersLoadsOnceTheModelIsPulled) {
  hub_->files[kWeights] = contents(PLIMSOLL_TEST_MODELS "/qwen3moe.gguf");
  const Model remote = must(open_headers(kModel));
  EXPECT_FALSE(remote.is_local());
  const Plan plan = must(make_plan(remote, roomy_options()));
  EXPECT_EQ(must(must(open_vocabulary_headers(kModel)).tokenize("Hi")), must(remote.vocabulary().tokenize("Hi")));
  EXPECT_EQ(cache_.main_commit(), std::nullopt);
  EXPECT_THAT(Engine::load_planned(remote, plan).error().message, testing::HasSubstr("pull()"));

  must(pull(kModel));
  const Model local = must(open_headers(kModel));
  EXPECT_TRUE(local.is_local());
  EXPECT_EQ(must(Engine::load_planned(local, plan)).plan().planned, plan.planned);
}

}  // namespace
}  // namespace plimsoll

#include <gmock/gmock.h>

#include "engine/model_parts.h"
#include "plan/planner.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// The tiny model's index_topk is 24.
Plan plan_without_indexer(Options options) {
  Catalogue catalogue = tiny_model("glmdsa_colibri").parts().catalogue;
  std::erase_if(catalogue.tensors,
                [](const TensorInfo& tensor) { return tensor.name.find(".indexer.") != std::string::npos; });
  options.machine_memory = GiB(4);
  return must(plan_workload(must(describe_model(catalogue)), {}, options, must(read_machine_limits())));
}

TEST(WithoutAnIndexer, TheContextEndsWhereResultsWouldDiffer) {
  const Plan plan = plan_without_indexer({});
  EXPECT_TRUE(plan.fits());
  EXPECT_EQ(plan.options.context, 24U);
  EXPECT_EQ(plan.max_context, 24U);
  EXPECT_THAT(plan.warnings, testing::Contains(HasSubstr("at most 24 tokens")));
  EXPECT_THAT(plan_without_indexer({.context = 24}).warnings, ElementsAre());
  EXPECT_THAT(plan_without_indexer({.context = 25}).refusal.value().message,
              AllOf(HasSubstr("at most 24 tokens"), HasSubstr("Options::dense_attention")));
}

TEST(WithoutAnIndexer, DenseAttentionGoesFurtherWhenAskedFor) {
  const Plan plan = plan_without_indexer({.dense_attention = true});
  EXPECT_TRUE(plan.fits());
  EXPECT_GT(plan.options.context, 24U);
  EXPECT_THAT(plan.warnings, ElementsAre(HasSubstr("differ from the model's beyond 24 tokens")));
}

}  // namespace
}  // namespace plimsoll

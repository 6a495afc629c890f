// The GPU's limit, and what happens when the device fails.
#include <gmock/gmock.h>

#include <numeric>
#include <sstream>

#include "gpu/lavapipe.h"
#include "support/scratch_folder.h"

namespace plimsoll {
namespace {

using testing::Contains;
using testing::HasSubstr;

class Limits : public OnLavapipe {
 protected:
  void SetUp() override { allocations_.clear(); }

  // The `failing`th from now on fails.
  void watch_allocations(size_t failing = SIZE_MAX) {
    allocations_.clear();
    failing_ = failing;
    gpu_.vk.vkAllocateMemory = [](VkDevice device, const VkMemoryAllocateInfo* wanted, const VkAllocationCallbacks*,
                                  VkDeviceMemory* out) {
      allocations_.emplace_back(wanted->allocationSize);
      if (allocations_.size() == failing_) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
      return load_vulkan()->vkAllocateMemory(device, wanted, nullptr, out);
    };
  }

  void lose_device_after(size_t submissions) {
    failing_ = submissions;
    gpu_.vk.vkQueueSubmit = [](VkQueue queue, uint32_t count, const VkSubmitInfo* work, VkFence fence) {
      if (failing_ == 0) return VK_ERROR_DEVICE_LOST;
      --failing_;
      return load_vulkan()->vkQueueSubmit(queue, count, work, fence);
    };
  }

  static Bytes line(const std::vector<PlanItem>& items, std::string_view name) {
    const auto found = std::ranges::find(items, name, &PlanItem::name);
    return found != items.end() ? found->bytes : Bytes();
  }

  static inline std::vector<Bytes> allocations_;
  static inline size_t failing_ = 0;
};

TEST_F(Limits, AllocationsAreThoseOfThePlanAlsoWithSmallBuffers) {
  const std::vector<Token> tokens = random_tokens(1, 70);
  for (const std::string name : {"quantized.gguf", "qwen3moe.gguf", "qwen35moe.gguf", "qwen4exp.gguf",
                                 "gptoss_mxfp4.gguf", "gemma4moe.gguf", "glmdsa.gguf"}) {
    SCOPED_TRACE(name);
    const Model model = tiny_model(name);
    gpu_.adapter.info.largest_buffer = MiB(1);
    if (name == "qwen4exp.gguf") pose_as_discrete();  // for the rest
    const Plan plan = must(make_plan(model, on_gpu()));
    watch_allocations();
    Engine engine = must(Engine::load_planned(model, plan));
    EXPECT_TRUE(all_logits(engine, tokens) == cpu_logits(model, tokens));
    EXPECT_LE(std::ranges::max(allocations_), MiB(1));
    const Bytes staging = plan.gpu_parts->load.staging * 2, own = plan.gpu_planned - line(plan.gpu_items, "driver");
    EXPECT_EQ(std::reduce(allocations_.begin(), allocations_.end()), own + staging);
    EXPECT_EQ(engine.statistics().gpu_memory, own);
    EXPECT_GE(line(plan.items, "GPU staging"), staging);
    EXPECT_EQ(line(plan.items, "GPU, in this memory"), gpu_.info().shares_memory() ? plan.gpu_planned : Bytes());
  }
}

TEST_F(Limits, AMatrixThatPassesTheLargestBufferIsSplit) {
  const Model model = tiny_model("qwen3.gguf");
  gpu_.adapter.info.largest_buffer = Bytes(GpuMemory::kGranule);
  ASSERT_GT(model.parts().spec.output_matrix().size(), gpu_.info().largest_buffer);
  Engine engine = must(Engine::load(model, on_gpu()));
  EXPECT_THAT(engine.plan().left_to_cpu, testing::Not(Contains("the head")));
  EXPECT_LT(engine.plan().options.chunk, 64U);
  const std::vector<Token> tokens = random_tokens(2, 70);
  EXPECT_TRUE(all_logits(engine, tokens) == cpu_logits(model, tokens));
}

TEST_F(Limits, TheHostHoldsNoCopyOfTheGpusMatrices) {
  const Model model = tiny_model("quantized.gguf");
  const Plan plan = must(make_plan(model, on_gpu()));
  Engine engine = must(Engine::load_planned(model, plan));
  ASSERT_FALSE(plan.gpu_parts->load.weights.matrices.empty());
  for (const StoredMatrix& matrix : plan.gpu_parts->load.weights.matrices)
    EXPECT_FALSE(engine.parts().runner->weights().holds(matrix));
}

TEST_F(Limits, ARefusalNamesALimitThatFits) {
  const Model model = tiny_model("quantized.gguf");
  const std::string refusal = must(make_plan(model, on_gpu(roomy_options(), KiB(64)))).refusal.value().message;
  const std::string remedy = "Options::gpu_memory ";
  ASSERT_THAT(refusal, HasSubstr(remedy));
  const Bytes named = MiB(std::stoul(refusal.substr(refusal.find(remedy) + remedy.size())));
  EXPECT_TRUE(must(make_plan(model, on_gpu(roomy_options(), named))).fits());
  EXPECT_THAT(must(make_plan(model, on_gpu(roomy_options(), GiB(4096)))).refusal.value().message,
              HasSubstr("is above the"));
}

TEST_F(Limits, AFailedAllocationIsAClearErrorOrChangesNothing) {
  const Model model = tiny_model("qwen3moe.gguf");
  const Plan plan = must(make_plan(model, on_gpu()));
  const std::vector<Token> tokens = random_tokens(3, 5);
  watch_allocations();
  must(Engine::load_planned(model, plan));
  size_t errors = 0;
  const size_t count = allocations_.size();
  for (size_t failing = 1; failing <= count; ++failing) {
    watch_allocations(failing);
    Result<Engine> engine = Engine::load_planned(model, plan);
    if (engine.ok()) {
      EXPECT_TRUE(all_logits(*engine, tokens) == cpu_logits(model, tokens));
    } else {
      EXPECT_THAT(engine.error().message, HasSubstr("ran out of memory while allocating"));
      ++errors;
    }
  }
  EXPECT_EQ(errors, count - 1);  // weights that cannot be imported are copied
}

TEST_F(Limits, ALostDeviceGivesAClearErrorAndNothingWrong) {
  const Model model = tiny_model("qwen35moe.gguf");
  const Request request = sampled_request(random_tokens(4, 66), 4);
  const Reply expected = must(must(Engine::load(model, roomy_options())).generate(request));
  for (const size_t submissions : {0, 3, 8, 17}) {
    const ScratchFolder folder;
    Options options = roomy_options();
    options.cache_dir = folder.path();
    gpu_.vk = vk_;
    {
      Engine engine = must(Engine::load(model, on_gpu(options)));
      Sequence sequence = engine.new_sequence();
      const Feed feed{sequence, std::span(request.prompt).first(3)};
      must(engine.evaluate({&feed, 1}));
      lose_device_after(submissions);
      for (int attempt = 0; attempt < 2; ++attempt) {
        const Result<Reply> reply = engine.generate(request);
        ASSERT_FALSE(reply.ok());
        EXPECT_THAT(reply.error().message, HasSubstr("the device was lost"));
      }
      EXPECT_FALSE(engine.evaluate({&feed, 1}, [](size_t, uint32_t, std::span<const float>) { ADD_FAILURE(); }).ok());
      std::stringstream saved;
      EXPECT_FALSE(sequence.save(saved).ok());
    }
    EXPECT_TRUE(same_bits(must(must(Engine::load(model, options)).generate(request)), expected));
  }
}

TEST_F(Limits, AKernelThatDiffersStaysOnTheCpu) {
  const Model model = tiny_model("qwen3moe.gguf");
  must(make_plan(model, on_gpu()));
  gpu_.verdicts.erase("attention on heads of up to 128");
  gpu_.vk.vkCmdPushConstants = [](VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
                                  uint32_t offset, uint32_t size, const void* given) {
    shader::Attention skewed{};
    if (size == sizeof skewed) {
      std::memcpy(&skewed, given, size);
      skewed.score_scale = std::nextafter(skewed.score_scale, 1.0F);
    }
    load_vulkan()->vkCmdPushConstants(commands, layout, stages, offset, size, size == sizeof skewed ? &skewed : given);
  };
  Engine engine = must(Engine::load(model, on_gpu()));
  gpu_.verdicts.erase("attention on heads of up to 128");
  EXPECT_THAT(engine.plan().warnings, Contains(HasSubstr("does not give the CPU's bits for attention")));
  for (const std::vector<Token>& tokens : {random_tokens(5, 20), random_tokens(5, 3)})
    EXPECT_TRUE(all_logits(engine, tokens) == cpu_logits(model, tokens));
  EXPECT_EQ(launches(engine, Shader::kAttentionFew), 0U);
  EXPECT_EQ(launches(engine, Shader::kAttentionMany), 0U);
  EXPECT_GT(launches(engine, Shader::kProductMany), 0U);
}

}  // namespace
}  // namespace plimsoll

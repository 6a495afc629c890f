#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "gpu/lavapipe.h"

namespace plimsoll {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using Kernels = OnLavapipe;

// The validation layer then names every object that an engine left behind.
struct ClosesTheDevice : testing::Environment {
  void TearDown() override { must(Gpu::open(kLavapipe))->close(); }
};
const testing::Environment* const kCloser = testing::AddGlobalTestEnvironment(new ClosesTheDevice);

// ctest sets these, and fails a test in whose output the layer complains.
TEST_F(Kernels, RunWithTheValidationLayerAndTheSubgroupsThatWereAskedFor) {
  const char* width = std::getenv("LP_NATIVE_VECTOR_WIDTH");
  ASSERT_NE(width, nullptr) << "run this through ctest";
  EXPECT_EQ(gpu_.info().subgroup_size * 32, std::stoul(width));
  EXPECT_THAT((std::stringstream() << std::ifstream("/proc/self/maps").rdbuf()).str(), HasSubstr("khronos_validation"));
}

TEST_F(Kernels, AllGiveTheBitsOfTheCpu) {
  KernelNeeds needs{.expert_types = {WeightType::F16, WeightType::Q4_K},
                    .delta_sizes = {32, 128},
                    .attention_sizes = {128, 256, 512},
                    .streams = true,
                    .latent_attention = true,
                    .convolution = true};
  for (const WeightTypeInfo& each : kWeightTypes) needs.types.insert(each.type);
  needs.transposed_types = needs.types;
  const TestedGpu tested = must(open_and_test_gpu(kLavapipe, needs));
  EXPECT_THAT(tested.differing, IsEmpty());
  for (const WeightTypeInfo& each : kWeightTypes) EXPECT_EQ(tested.multiplies(each.type), has_gpu_kernels(each.type));
}

// lavapipe divides and rounds exactly, so it would not show what other drivers are free to get wrong.
TEST(Shaders, UseOnlyFloatOperationsThatVulkanMakesExact) {
  constexpr uint32_t kHeaderWords = 5, kExtInst = 12, kDecorate = 71, kNoContraction = 42, kFmaKhr = 4427, kFma = 50;
  const std::set<uint32_t> sums_and_products{129, 131, 133};
  const std::set<uint32_t> inexact{136, 140, 141, 142, 143,
                                   144, 145, 146, 147, 148};  // FDiv, remainders, vector products
  // RoundEven, FAbs, the minimums and maximums, Fma and FindILsb.
  const std::set<uint32_t> exact_functions{2, 4, 37, 38, 39, 40, 41, 42, kFma, 73};
  std::string_view previous;
  for (size_t index = 0; index < kShaderCount; ++index) {
    const ShaderCode& shader = code_of(static_cast<Shader>(index));
    SCOPED_TRACE(shader.name);
    EXPECT_LT(std::exchange(previous, shader.name), shader.name);
    for (const bool with_fma : {false, true}) {
      std::set<uint32_t> unfused;
      for (auto words = (with_fma ? shader.with_fma : shader.plain).subspan(kHeaderWords); !words.empty();
           words = words.subspan(words[0] >> 16)) {
        const uint32_t opcode = words[0] & 0xFFFF;
        if (opcode == kDecorate && words[2] == kNoContraction) unfused.insert(words[1]);
        const bool is_fma = opcode == kExtInst && words[4] == kFma;
        EXPECT_FALSE(inexact.contains(opcode) || (with_fma ? is_fma : opcode == kFmaKhr)) << opcode;
        EXPECT_TRUE(opcode != kExtInst || exact_functions.contains(words[4])) << words[4];
        EXPECT_TRUE(!sums_and_products.contains(opcode) || unfused.contains(words[2])) << opcode;
      }
    }
  }
}

TEST(ChoosingAGpu, PrefersACardAndTakesSoftwareOnlyByName) {
  const std::vector<GpuInfo> gpus{
      {.index = 0, .name = "llvmpipe", .kind = GpuKind::kSoftware, .memory = GiB(64)},
      {.index = 1, .name = "Intel Arc 140V", .kind = GpuKind::kIntegrated, .memory = GiB(16)},
      {.index = 2, .name = "GTX 660", .memory = GiB(32), .lacks = "Vulkan 1.3"},
      {.index = 3, .name = "RTX 3060", .memory = GiB(12)},
      {.index = 4, .name = "RTX 4090", .memory = GiB(24)}};
  const auto refusal = [&](size_t count, const std::optional<std::string>& wanted) {
    return choose_gpu(std::span(gpus).first(count), wanted).error().message;
  };
  EXPECT_EQ(must(choose_gpu(gpus, {})), 4U);
  EXPECT_EQ(must(choose_gpu(std::span(gpus).first(3), {})), 1U);
  EXPECT_EQ(must(choose_gpu(gpus, "0")), 0U);
  EXPECT_EQ(must(choose_gpu(gpus, "arc")), 1U);
  EXPECT_EQ(must(choose_gpu(gpus, "3060")), 3U);
  EXPECT_THAT(refusal(1, {}), HasSubstr("only a software device"));
  EXPECT_THAT(refusal(5, "660"), HasSubstr("lacks Vulkan 1.3"));
  EXPECT_THAT(refusal(5, "7"), HasSubstr("4 is RTX 4090"));
  EXPECT_THAT(refusal(5, ""), HasSubstr("no GPU is called"));
}

}  // namespace
}  // namespace plimsoll

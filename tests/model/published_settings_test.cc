// Settings that published files carry are obeyed as their makers mean them, or refused by name.
#include "model/tiny_headers.h"

namespace plimsoll {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// What YaRN multiplies by at a factor of 4, and the attn_factor with which DeepSeek-R1-0528-Qwen3-8B undoes that.
constexpr float kGrowth = 1.1386294F;
constexpr double kUndoing = 0.8782488562869419;

ModelSpec folder_with(const std::string& member, double value) {
  return Tiny("qwen2").set("rope_scaling.factor", 4.0).set("rope_scaling." + member, value).spec();
}

ModelSpec gguf_with(double value) {
  Tiny tiny("qwen2.gguf");
  return tiny.set("qwen2.rope.scaling.factor", 4.0).set("qwen2.rope.scaling.yarn_attn_factor", value).spec();
}

TEST(YarnMagnitude, AttnFactorMultipliesAndAttentionFactorReplaces) {
  EXPECT_FLOAT_EQ(folder_with("attn_factor", kUndoing).ropes[0].magnitude, 1);
  EXPECT_FLOAT_EQ(folder_with("attn_factor", 1).ropes[0].magnitude, kGrowth);
  EXPECT_FLOAT_EQ(folder_with("attention_factor", 1).ropes[0].magnitude, 1);
  EXPECT_FLOAT_EQ(gguf_with(kUndoing).ropes[0].magnitude, 1);
  EXPECT_FLOAT_EQ(gguf_with(1).ropes[0].magnitude, kGrowth);
  EXPECT_FLOAT_EQ(gguf_with(1.25).ropes[0].magnitude, 1.25);
}

TEST(YarnMagnitude, OnlyAnAttnFactorOutdatesWhatWasStored) {
  EXPECT_EQ(folder_with("attn_factor", kUndoing).arithmetic_version, 1U);
  EXPECT_EQ(gguf_with(kUndoing).arithmetic_version, 1U);
  EXPECT_EQ(folder_with("attention_factor", 1.25).arithmetic_version, 0U);
  EXPECT_EQ(gguf_with(1.25).arithmetic_version, 0U);
  EXPECT_EQ(Tiny("deepseek3.gguf").spec().arithmetic_version, 0U);
}

TEST(PublishedSettings, OtherArithmeticIsRefusedAndItsAbsenceIsNot) {
  struct Case {
    const char* model;
    const char* key;
    MetadataValue refused, accepted;
    const char* cause;
  };
  using List = std::vector<double>;
  const std::vector<Case> cases{
      {"qwen35.gguf", "prism.hadamard.version", whole(1), false, "weights are rotated"},
      {"qwen35", "hadamard_config", text("hadamard.json"), false, "weights are rotated"},
      {"qwen35", "output_gate_type", text("sigmoid"), text("swish"), "only silu"},
      {"llama", "final_logit_softcapping", 30.0, 0.0, "capping the logits"},
      {"llama", "no_rope_layers", List{1, 0}, List{1, 1}, "without rotation"},
      {"llama", "use_bidirectional_attention", true, false, "not causal"},
      {"llama.gguf", "llama.attention.max_alibi_bias", 8.0, 0.0, "ALiBi"},
      {"llama.gguf", "llama.embedding_scale", 12.0, 1.0, "scaling the embedding"},
      {"llama.gguf", "llama.attention.scale", 0.01, 0.25, "scaling scores"},
      {"llama.gguf", "llama.attention.temperature_scale", 0.1, 0.0, "by their position"},
      {"llama.gguf", "llama.num_loops", whole(2), whole(1), "several times"},
      {"qwen2", "rope_scaling.extrapolation_factor", 0.5, 1.0, "partial YaRN ramp"},
      {"qwen3moe.gguf", "qwen3moe.expert_weights_norm", false, true, "this family"},
      {"qwen3moe.gguf", "qwen3moe.swiglu_clamp_exp", List{0, 7}, List{0, 0}, "clamping"},
      {"deepseek3.gguf", "deepseek2.attention.causal", false, true, "only causal"},
      {"deepseek3", "clip_qkv", 8.0, 0.0, "clipping"},
      {"llama.gguf", "general.type", text("adapter"), text("model"), "only goes with a model"},
  };
  for (const Case& each : cases) {
    EXPECT_THAT(Tiny(each.model).set(each.key, each.refused).refusal(),
                AllOf(HasSubstr(each.key), HasSubstr(each.cause)));
    EXPECT_EQ(Tiny(each.model).set(each.key, each.accepted).refusal(), "accepted");
  }
  EXPECT_THAT(Tiny("qwen2").set("rope_scaling.llama_4_scaling_beta", 0.1).refusal(),
              HasSubstr("rope_scaling.llama_4_scaling_beta asks for another rotation"));
}

TEST(PublishedSettings, ADraftIsKnownByItsContents) {
  Tiny only_mtp("glmdsa.gguf");
  std::erase_if(only_mtp.catalogue.tensors, [](const TensorInfo& tensor) {
    return tensor.name.starts_with("blk.") && !tensor.name.starts_with("blk.5.");
  });
  EXPECT_THAT(only_mtp.refusal(), HasSubstr("a draft"));
  EXPECT_THAT(Tiny("llama.gguf").set("general.architecture", text("eagle3")).refusal(), HasSubstr("a draft"));
  EXPECT_THAT(Tiny("qwen3").set("architectures", StringList{"DFlashDraftModel", {16}}).refusal(), HasSubstr("a draft"));
}

}  // namespace
}  // namespace plimsoll

// What the tiny Gemmas' logits cannot show: the settings of other sizes, and refusals.
#include <fmt/format.h>

#include <cmath>

#include "model/blocks/gqa.h"
#include "model/tiny_headers.h"

namespace plimsoll::modeling {
namespace {

using testing::HasSubstr;
using List = std::vector<double>;

const Gqa& attention(const ModelSpec& model, size_t layer) { return *model.trunk[2 * layer].block.as<Gqa>(); }

TEST(Gemma3, TakesTransformersDefaultsForWhatItsConfigLeavesOut) {
  const ModelSpec model = Tiny("gemma3")
                              .unset("text_config.max_position_embeddings")
                              .unset("text_config.query_pre_attn_scalar")
                              .unset("text_config.rope_theta")
                              .unset("text_config.rope_local_base_freq")
                              .unset("text_config.vocab_size")
                              .spec();
  EXPECT_EQ(model.max_context, 131072U);
  EXPECT_EQ(attention(model, 0).score_scale, 1.0F / 16);
  EXPECT_FLOAT_EQ(model.ropes[attention(model, 0).rope].frequencies[4], 1e-2F);
  EXPECT_FLOAT_EQ(model.ropes[attention(model, 5).rope].frequencies[4], 1e-3F / 8);
  EXPECT_THAT(Tiny("gemma3").unset("text_config.head_dim").refusal(), HasSubstr("call for [2048, 64]"));
}

TEST(Gemma3, AGgufAsDeepAs27bScalesScoresByItsWidth) {
  Tiny tiny("gemma3.gguf");
  for (const TensorInfo& tensor : Tiny("gemma3.gguf").catalogue.tensors) {
    if (!tensor.name.starts_with("blk.0.")) continue;
    for (int layer = 6; layer < 62; ++layer)
      tiny.copy(tensor.name, fmt::format("blk.{}.{}", layer, tensor.name.substr(6)));
  }
  EXPECT_FLOAT_EQ(attention(tiny.set("gemma3.block_count", whole(62)).spec(), 0).score_scale, 1 / std::sqrt(8.0F));
}

TEST(Gemma3, ObeysAPeriodAndTheLackOfAWindow) {
  const ModelSpec alternating = Tiny("gemma3").set("text_config.sliding_window_pattern", whole(2)).spec();
  EXPECT_EQ(attention(alternating, 0).window, 37U);
  EXPECT_EQ(attention(alternating, 1).window, 0U);
  EXPECT_EQ(attention(Tiny("gemma3.gguf").unset("gemma3.attention.sliding_window").spec(), 0).window, 0U);
}

TEST(Gemma4, ReadsLayerNumbersThatArePaddedWithZeros) {
  Tiny tiny("gemma4moe_text");
  tiny.unset("per_layer_config.1.head_dim").set("per_layer_config.01.head_dim", whole(64));
  EXPECT_EQ(attention(tiny.spec(), 1).head_size, 64U);
}

TEST(Gemma4, TheLastLayerOfAFolderIsFull) {
  const StringList all_sliding{"sliding_attentionsliding_attention", {17, 34}};
  EXPECT_EQ(attention(Tiny("gemma4").set("text_config.layer_types", all_sliding).spec(), 1).window, 0U);
}

TEST(Gemma4, ReadsExpertsUnderMlxLmsNames) {
  Tiny tiny("gemma4moe_text");
  const std::string experts = "model.layers.0.experts.", fused = experts + "gate_up_proj";
  tiny.tensor(fused).shape[1] /= 2;
  tiny.copy(fused, experts + "switch_glu.gate_proj.weight").copy(fused, experts + "switch_glu.up_proj.weight");
  tiny.copy(experts + "down_proj", experts + "switch_glu.down_proj.weight");
  EXPECT_EQ(tiny.remove(fused).remove(experts + "down_proj").refusal(), "accepted");
}

TEST(Gemma, RefusesSettingsByKeyAndCause) {
  expect_refusals({
      {"gemma4", "text_config.hidden_size_per_layer_input", whole(256), "E2B and E4B"},
      {"gemma4", "text_config.num_kv_shared_layers", whole(1), "E2B and E4B"},
      {"gemma4.gguf", "gemma4.embedding_length_per_layer_input", whole(256), "E2B and E4B"},
      {"gemma4.gguf", "gemma4.attention.shared_kv_layers", whole(1), "E2B and E4B"},
      {"gemma4", "text_config.use_bidirectional_attention", text("all"), "not causal"},
      {"gemma3_text", "use_bidirectional_attention", true, "not causal"},
      {"gemma3_text", "attn_logit_softcapping", 50.0, "capping attention's scores"},
      {"gemma3_text", "hidden_activation", text("silu"), "only gelu_pytorch_tanh"},
      {"gemma3_text", "rope_parameters.sliding_attention.rope_type", text("yarn"), "sliding layers' rotation"},
      {"gemma3.gguf", "gemma3.rope.freq_base_swa", 0.5, "above 1"},
      {"gemma4", "text_config.global_head_dim", whole(1024), "from 1 to 512"},
      {"gemma4.gguf", "gemma4.rope.dimension_count_swa", whole(16), "part of each head"},
      {"gemma4.gguf", "gemma4.attention.head_count_kv", List{2, 0}, "give layer 1 a whole number"},
      {"gemma4moe.gguf", "gemma4.attention.head_count_kv", List{2, 2}, "give layer 2 a whole number"},
      {"gemma4moe_text", "per_layer_config.0.sliding_window", whole(8), "may differ by layer"},
      {"gemma4moe_text", "per_layer_config.0.head_dim", whole(32), "several sizes"},
  });
}

TEST(Gemma4, RefusesFilesThatLackPartOfTheArithmetic) {
  EXPECT_THAT(Tiny("gemma4.gguf").remove("rope_freqs.weight").refusal(), HasSubstr("rope_freqs.weight is missing"));
  EXPECT_THAT(Tiny("gemma4.gguf").remove("blk.0.attn_v.weight").refusal(), HasSubstr("attn_v.weight is missing"));
  EXPECT_THAT(Tiny("gemma4moe.gguf").remove("blk.1.ffn_down_exps.scale").refusal(), HasSubstr("exps.scale is missing"));
  EXPECT_THAT(Tiny("gemma4moe_text").unset("rope_parameters.full_attention.rope_theta").refusal(),
              HasSubstr("rope_theta is missing"));
}

TEST(Gemma4, AnAssistantIsADraft) {
  EXPECT_THAT(Tiny("gemma4.gguf").set("general.architecture", text("gemma4-assistant")).refusal(),
              HasSubstr("a draft"));
  EXPECT_THAT(Tiny("gemma4").set("architectures", StringList{"Gemma4AssistantForCausalLM", {26}}).refusal(),
              HasSubstr("a draft"));
}

}  // namespace
}  // namespace plimsoll::modeling

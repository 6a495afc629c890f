// The families whose tiny models have recorded layouts.
#include "model/forward.h"
#include "model/inventory.h"
#include "model/tiny_headers.h"

namespace plimsoll::modeling {
namespace {

using testing::HasSubstr;
using List = std::vector<double>;

TEST(RecordedFamilies, RefuseSettingsByKeyAndCause) {
  expect_refusals({
      {"qwen4exp.gguf", "qwen4exp.attention.compress_ratios", List{0, 0, 0, 0}, "converted wrongly"},
      {"qwen4exp.gguf", "qwen4exp.ple.layers", List{0, 1}, "only one n-gram table"},
      {"qwen4exp.gguf", "qwen4exp.ple.layer_multipliers", List{3, 5, 7}, "integers of 64 bits"},
      {"qwen4exp", "text_config.ple_layer_ids", List{0}, "does not have"},
      {"qwen4exp", "text_config.indexer_compress_ratio", whole(3), "power of two"},
      {"qwen4exp", "text_config.indexer_budget", whole(30), "multiple of 4"},
      {"qwen4exp", "text_config.indexer_kv_heads", whole(2), "several keys"},
      {"qwen4exp", "text_config.hc_count", whole(1), "at least 2"},
      {"qwen4exp", "text_config.output_gate_type", text("tanh"), "silu and sigmoid"},
      {"qwen3next", "output_gate_type", text("sigmoid"), "only silu"},
      {"minimaxm2", "scoring_func", text("softmax"), "other than sigmoid"},
      {"glm5next.gguf", "general.architecture", text("glm5next"), "glm5-next"},
      {"glm5next.gguf", "glm5-next.attention.indexer.kpool_select_tail", false, "unfinished run"},
      {"glm5next.gguf", "glm5-next.attention.indexer.types", List{1, 0, 1}, "share an indexer"},
      {"glm5next", "text_config.qk_rope_head_dim", whole(16), "a rotation"},
      {"glm5next", "text_config.linear_attn_config.gate_lower_bound", 5.0, "negative"},
      {"ling3", "kda_safe_gate", false, "without a bound"},
      {"deepseek4", "compress_ratios", List{0, 2, 128}, "one of 0, 4 and 128"},
      {"deepseek4", "o_groups", whole(3), "does not divide"},
      {"deepseek4", "swiglu_limit", -1.0, "0 or positive"},
      {"deepseek4.gguf", "deepseek4.expert_gating_func", whole(2), "other than sqrtsoftplus"},
      {"deepseek4.gguf", "deepseek4.hyper_connection.single_pass", true, "the block before"},
      {"laguna", "moe_router_logit_softcapping", 30.0, "capping"},
      {"laguna", "moe_apply_router_weight_on_input", true, "the experts' input"},
      {"muse", "text_config.layer_rope_theta", List{1e4, 500, 1e4, 0}, "a base of its own"},
      {"inkling2.gguf", "general.architecture", text("inkling2"), "inkling2_loop"},
      {"inkling2", "text_config.n_shared_experts", whole(1), "shared experts"},
      {"inkling2", "text_config.use_value_norm_no_gamma", false, "not supported"},
  });
}

TEST(Inkling, EachVisitHasItsOwnContextAndSharesTheLayersExperts) {
  const ModelSpec spec = Tiny("inkling2.gguf").spec();
  const ExpertSet experts = expert_set(spec);
  EXPECT_EQ(spec.trunk.size(), 2 * (8 + 2 * 4));
  EXPECT_EQ(std::ranges::count_if(experts.layers, [](const auto& layer) { return !layer.empty(); }), 8);
  EXPECT_EQ(experts.owner_of(2 * 6 + 1), 2 * 2 + 1);
  EXPECT_EQ(spec.vocabulary, 301) << "without the padding";
  EXPECT_THAT(Tiny("inkling2.gguf").set("inkling2_loop.loop.end", whole(5)).refusal(), HasSubstr("whole runs of 2"));
}

TEST(NgramTable, StaysOnDiskAndKeepsEveryBitOfItsMultipliers) {
  const ModelSpec folder = Tiny("qwen4exp").spec(), gguf = Tiny("qwen4exp.gguf").spec();
  const NgramTable &table = *scratch_shape(gguf, 1).ngrams, &split = *scratch_shape(folder, 1).ngrams;
  EXPECT_EQ(split.parts.size(), 3);
  EXPECT_EQ(table.multipliers, split.multipliers);
  EXPECT_GT(std::ranges::max(table.multipliers), uint64_t{1} << 53);
  for (const StoredMatrix& matrix : resident_list(gguf, true).matrices) EXPECT_NE(matrix.offset, table.parts[0].offset);
}

TEST(NgramTable, MustHoldEveryHeadsRows) {
  Tiny tiny("qwen4exp.gguf");
  tiny.tensor("per_layer_token_embd.weight").shape[1] = 400;
  EXPECT_THAT(tiny.refusal(), HasSubstr("head 3 of the n-gram table"));
}

TEST(DeepSeekV4, RefusesATableThatNamesAnExpertThatItLacks) {
  Tiny tiny("deepseek4.gguf");
  tiny.tensor("blk.0.ffn_gate_tid2eid.weight").offset = tiny.tensor("token_embd.weight").offset;
  EXPECT_THAT(tiny.refusal(), HasSubstr("its values must be from 0 to 5"));
}

TEST(DeepSeekV4, AGgufMayCountADraftLayerThatItLacks) {
  EXPECT_EQ(Tiny("deepseek4.gguf").set("deepseek4.nextn_predict_layers", whole(1)).spec().trunk.size(), 6);
}

TEST(DeepSeekV4, SlidingLayersKeepTheirBaseWhateverAConverterAdded) {
  const ModelSpec spec = Tiny("deepseek4.gguf").set("deepseek4.rope.freq_base_swa", 160000.0).spec();
  EXPECT_EQ(spec.ropes[0].frequencies, Tiny("deepseek4").spec().ropes[0].frequencies);
}

TEST(DeepSeekV4, ItsNamesMeanNothingInAnotherFamilysFolder) {
  const ModelSpec plain = Tiny("llama").spec();
  const ModelSpec spec =
      Tiny("llama").copy("model.embed_tokens.weight", "head.weight").copy("lm_head.weight", "embed.weight").spec();
  EXPECT_EQ(spec.head.offset, plain.head.offset);
  EXPECT_EQ(spec.embedding.offset, plain.embedding.offset);
}

TEST(RecordedFamilies, AnySettingIsRefusedOrLeavesEveryWeightInItsTensor) {
  for (const std::string name :
       {"qwen4exp", "qwen3next", "minimaxm2", "glm5next", "ling3", "deepseek4", "laguna", "muse", "inkling2"}) {
    expect_any_setting_is_safe(name);
    expect_any_setting_is_safe(name + ".gguf");
  }
}

}  // namespace
}  // namespace plimsoll::modeling

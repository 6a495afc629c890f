// The families whose sequences have a state: what is read from their headers, and what is refused.
#include "model/blocks/cca.h"
#include "model/blocks/delta_net.h"
#include "model/page_layout.h"
#include "model/planes.h"
#include "model/tiny_headers.h"

namespace plimsoll::modeling {
namespace {

using testing::HasSubstr;

constexpr KvTypes kHalves{KvType::kF16, KvType::kF16};

// A letter for each layer: recurrent, sliding or full.
std::string kinds_of(const ModelSpec& spec) {
  std::string kinds;
  for (size_t index = 0; index < spec.trunk.size(); index += 2) {
    const auto& kv = spec.trunk[index].block.needs().kv;
    kinds += !kv ? 'r' : kv->window > 0 ? 's' : 'f';
  }
  return kinds;
}

TEST(StatefulFamilies, EachLayerHasItsKind) {
  for (const std::string suffix : {"", ".gguf"}) {
    EXPECT_EQ(kinds_of(Tiny("qwen35" + suffix).spec()), "rrrf");
    EXPECT_EQ(kinds_of(Tiny("qwen35moe" + suffix).spec()), "rfrr");
    EXPECT_EQ(kinds_of(Tiny("gptoss" + suffix).spec()), "sfs");
  }
  EXPECT_EQ(kinds_of(Tiny("gptoss.gguf").set("gpt-oss.attention.sliding_window_pattern", whole(3)).spec()), "ssf");
  EXPECT_EQ(
      kinds_of(
          Tiny("gptoss.gguf").set("gpt-oss.attention.sliding_window_pattern", std::vector<double>{0, 1, 1}).spec()),
      "fss");
}

TEST(StatefulFamilies, SayWhyTheyHaveNoDraftLayer) {
  for (const char* name : {"qwen35", "qwen35moe.gguf", "gptoss", "zaya"}) {
    const ModelSpec spec = Tiny(name).spec();
    EXPECT_TRUE(has_state(spec)) << name;
    EXPECT_THAT(spec.why_no_draft, HasSubstr("MTP")) << name;
    EXPECT_EQ(spec.max_context, 4096) << name;
  }
  const ModelSpec plain = Tiny("qwen3").spec();
  EXPECT_FALSE(has_state(plain));
  EXPECT_EQ(PageLayout(plain, kHalves).state_bytes(), Bytes());
}

TEST(StatefulFamilies, AnIncompleteDraftLayerIsLeftAlone) {
  Tiny tiny("qwen35.gguf");
  tiny.set("qwen35.block_count", whole(5)).set("qwen35.nextn_predict_layers", whole(1));
  const ModelSpec spec = tiny.copy("blk.3.attn_norm.weight", "blk.4.nextn.enorm.weight").spec();
  EXPECT_EQ(spec.trunk.size(), 8);
  EXPECT_FALSE(spec.draft);
}

ModelSpec stack_of(std::initializer_list<Block> blocks, int times) {
  ModelSpec spec;
  for (int i = 0; i < times; ++i) {
    for (const Block& block : blocks) spec.trunk.push_back({PlainResidual{}, block});
  }
  return spec;
}

TEST(StateBlock, OfQwen35At35B) {
  const DeltaNet recurrent{.key_heads = 16, .value_heads = 32, .head_size = 128, .taps = {.rows = 8192, .columns = 4}};
  const Gqa full{.heads = 16, .kv_heads = 2, .head_size = 256};
  const PageLayout layout(stack_of({recurrent, recurrent, recurrent, full}, 10), kHalves);
  EXPECT_EQ(layout.state_bytes(), Bytes(65'863'680));
  EXPECT_EQ(layout.contents().kv, Bytes(20'480) * kPageRows);
}

TEST(WindowPages, OfGptOssAt20B) {
  const Gqa sliding{.heads = 64, .kv_heads = 8, .head_size = 64, .window = 128};
  const Gqa full{.heads = 64, .kv_heads = 8, .head_size = 64};
  const ModelSpec spec = stack_of({sliding, full}, 12);
  const PageLayout layout(spec, kHalves);
  EXPECT_EQ(layout.state_bytes(), Bytes());
  EXPECT_EQ(layout.window().kv_bytes, Bytes(24'576) * kPageRows);
  EXPECT_EQ(layout.make_pool().state_cost(4096), 3);
  EXPECT_EQ(layout.contents().kv, Bytes(24'576) * kPageRows);
  Bytes in_planes;
  for (const RowPlane& plane : planes_of(spec, layout)) in_planes += Bytes(plane.bytes());
  EXPECT_EQ(in_planes, layout.contents().kv);
}

TEST(StateBlock, OfZaya) {
  const Cca cca{.attention = {.heads = 8, .kv_heads = 2, .head_size = 128},
                .channel_taps = {.rows = 1280, .columns = 2},
                .head_taps = {.rows = 1280, .columns = 256},
                .delayed_value = {.rows = 128}};
  const PageLayout layout(stack_of({cca}, 40), kHalves);
  EXPECT_EQ(layout.state_bytes(), Bytes(sizeof(float)) * (2 * 1280 + 128) * 40);
  EXPECT_EQ(layout.contents().kv, Bytes(40'960) * kPageRows);
}

TEST(Qwen35, RefusesWhatTheKernelsLack) {
  const auto refusal = [](const char* key, int64_t value) { return Tiny("qwen35").set(key, whole(value)).refusal(); };
  EXPECT_THAT(refusal("linear_key_head_dim", 48), HasSubstr("linear_key_head_dim is 48, but must be a multiple of 32"));
  EXPECT_THAT(refusal("linear_key_head_dim", 512), HasSubstr("from 1 to 256"));
  EXPECT_THAT(refusal("linear_value_head_dim", 64), HasSubstr("values of another size than keys"));
  EXPECT_THAT(refusal("linear_num_value_heads", 5), HasSubstr("not a multiple of linear_num_key_heads"));
  EXPECT_THAT(refusal("linear_conv_kernel_dim", 9), HasSubstr("from 1 to 8"));
  EXPECT_THAT(refusal("linear_conv_kernel_dim", 3), HasSubstr("conv1d.weight has shape"));
  EXPECT_THAT(refusal("full_attention_interval", 0), HasSubstr("full_attention_interval is 0"));
}

TEST(Qwen35, AMultimodalFolderIsReadByItsTextModel) {
  EXPECT_THAT(Tiny("qwen35moe").unset("text_config.hidden_size").refusal(),
              HasSubstr("text_config.hidden_size is missing"));
  EXPECT_THAT(Tiny("qwen35moe").set("text_config.num_hidden_layers", whole(3)).refusal(),
              HasSubstr("model.language_model.layers.3."));
  EXPECT_THAT(Tiny("qwen35moe").set("text_config.num_hidden_layers", whole(5)).refusal(),
              HasSubstr("layer_types has 4 entries"));
  EXPECT_THAT(Tiny("qwen35moe").set("quantization_config.quant_method", text("fp8")).refusal(),
              HasSubstr("fp8 quantization"));
  Tiny tied("qwen35moe");
  EXPECT_FALSE(tied.unset("text_config.tie_word_embeddings").set("tie_word_embeddings", true).spec().head.present());
}

TEST(GptOss, AGgufThatDoesNotSayHasTheModelsOwnRamp) {
  const auto own = Tiny("gptoss").set("rope_scaling.truncate", false).spec().ropes[0].frequencies;
  EXPECT_EQ(Tiny("gptoss.gguf").unset("gpt-oss.rope.scaling.yarn_truncate").spec().ropes[0].frequencies, own);
  EXPECT_NE(Tiny("gptoss.gguf").spec().ropes[0].frequencies, own);
}

TEST(GptOss, RefusesExpertsThatAreNotWholeMxfp4) {
  const std::string stem = "model.layers.1.mlp.experts.down_proj";
  EXPECT_THAT(Tiny("gptoss").remove(stem + "_scales").refusal(), HasSubstr(stem + "_scales is missing"));
  EXPECT_THAT(Tiny("gptoss").retype(stem + "_scales", WeightType::F16, "F16").refusal(), HasSubstr("must be U8"));
  EXPECT_THAT(Tiny("gptoss").set("intermediate_size", whole(64)).refusal(), HasSubstr("_blocks has shape"));
  EXPECT_THAT(Tiny("gptoss").copy(stem + "_blocks", stem).refusal(), HasSubstr("unquantized experts"));
  Tiny short_scales("gptoss");
  --short_scales.tensor(stem + "_scales").shape[1];
  EXPECT_THAT(short_scales.refusal(), HasSubstr("_scales has shape"));
  EXPECT_THAT(Tiny("qwen3moe").set("quantization_config.quant_method", text("mxfp4")).refusal(),
              HasSubstr("mxfp4 quantization"));
}

TEST(Zaya, RefusesWhatTheForwardPassLacks) {
  const std::string projection = "model.layers.0.self_attn.qkv_proj.q_proj.";
  EXPECT_THAT(Tiny("zaya").set("num_experts_per_tok", whole(2)).refusal(), HasSubstr("more than one expert"));
  EXPECT_THAT(Tiny("zaya").set("cca_time1", whole(9)).refusal(), HasSubstr("cca_time1 is 9"));
  EXPECT_THAT(Tiny("zaya").copy(projection + "weight", projection + "bias").refusal(),
              HasSubstr("q_proj.bias is not supported"));
  EXPECT_THAT(Tiny("qwen3.gguf").set("general.architecture", text("zaya")).refusal(),
              HasSubstr("the supported families are"));
}

}  // namespace
}  // namespace plimsoll::modeling

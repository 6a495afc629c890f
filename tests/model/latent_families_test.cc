// Reading the families of DeepSeek and GLM.
#include "kernels/decode.h"
#include "model/blocks/mla.h"
#include "model/inventory.h"
#include "model/page_layout.h"
#include "model/tiny_headers.h"

namespace plimsoll::modeling {
namespace {

using testing::HasSubstr;

// F for a layer with an indexer, S for one that shares, D for dense attention.
std::string pattern_of(const Tiny& tiny) {
  std::string pattern;
  for (const Sublayer& sublayer : tiny.spec().trunk) {
    if (const Mla* mla = sublayer.block.as<Mla>()) pattern += mla->indexer ? 'F' : mla->top_k > 0 ? 'S' : 'D';
  }
  return pattern;
}

TEST(LatentFamilies, SettingsSayWhichLayersShareAnIndexer) {
  for (const char* name : {"glmdsa", "glmdsa.gguf", "glmdsa_colibri"}) EXPECT_EQ(pattern_of(Tiny(name)), "FSSFS");
  EXPECT_EQ(pattern_of(Tiny("deepseek32.gguf")), "FFF");
  EXPECT_EQ(pattern_of(Tiny("deepseek3")), "DDD");

  const Tiny config = Tiny("glmdsa").unset("indexer_types");
  EXPECT_EQ(pattern_of(Tiny(config).set("index_topk_pattern", text("FSSSS"))), "FSSSS");
  EXPECT_EQ(pattern_of(Tiny(config).set("index_topk_freq", whole(3)).set("index_skip_topk_offset", whole(1))), "FSSFS");
  Tiny gguf = Tiny("glmdsa.gguf").unset("glm-dsa.attention.indexer.types");
  EXPECT_EQ(pattern_of(gguf), "FFFFF");
  EXPECT_EQ(pattern_of(gguf.set("glm-dsa.context_length", whole(1 << 20))), "FFFSS");
}

TEST(LatentFamilies, WithoutAnIndexerAttentionIsDense) {
  Tiny tiny("glmdsa_colibri");
  EXPECT_FALSE(tiny.spec().missing_indexer.has_value());
  EXPECT_EQ(pattern_of(tiny.remove("model.layers.3.self_attn.indexer.k_norm.bias")), "DDDDD");
  const MissingIndexer missing = tiny.spec().missing_indexer.value();
  EXPECT_EQ(missing.tensor, "model.layers.3.self_attn.indexer.k_norm.bias");
  EXPECT_EQ(missing.top_k, 24U);
  EXPECT_EQ(PageLayout(tiny.spec(), {}).contents().indexer_keys, Bytes());
}

TEST(LatentFamilies, AnIncompleteDraftLayerLeavesTheTrunk) {
  for (const char* name : {"glmdsa", "glmdsa.gguf", "glmdsa_colibri", "glm4moe", "glm4moe.gguf"}) {
    EXPECT_TRUE(Tiny(name).spec().draft.has_value()) << name;
  }
  EXPECT_THAT(Tiny("deepseek3").spec().why_no_draft, HasSubstr("no MTP layer"));
  const ModelSpec spec = Tiny("glmdsa.gguf").remove("blk.5.nextn.hnorm.weight").spec();
  EXPECT_FALSE(spec.draft.has_value());
  EXPECT_EQ(spec.trunk.size(), 10U);
  EXPECT_THAT(spec.why_no_draft, HasSubstr("blk.5.nextn.hnorm.weight is missing"));
}

TEST(LatentFamilies, TheDraftLayerCostsNothingUntilAskedFor) {
  const ModelSpec plain = Tiny("glmdsa").spec(), drafting = with_draft_layer(plain);
  const ModelSpec without = Tiny("glmdsa").remove("model.layers.5.enorm.weight").spec();
  const auto resident = [](const ModelSpec& spec) { return ResidentWeights::bytes_for(resident_list(spec, false)); };
  EXPECT_EQ(resident(plain), resident(without));
  EXPECT_GT(resident(drafting), resident(plain));
  EXPECT_EQ(ExpertCache::full_bytes(expert_set(drafting)),
            ExpertCache::full_bytes(expert_set(plain)) +
                ExpertCache::full_bytes({.layers = {plain.draft->sublayers[1].block.needs().experts->weights}}));
  EXPECT_EQ(PageLayout(plain, {}).contents().draft_kv, Bytes());

  const PageContents page = PageLayout(drafting, {}).contents();
  EXPECT_EQ(page.latent_kv, Bytes(2) * kPageRows * 5 * (64 + 16));
  EXPECT_EQ(page.indexer_keys, Bytes(2) * kPageRows * 2 * 64);
  EXPECT_EQ(page.draft_kv, Bytes(2) * kPageRows * (64 + 16));
}

std::vector<std::vector<float>> decoded_weights(const Tiny& tiny) {
  const ModelSpec spec = with_draft_layer(tiny.spec());
  ResidentList list = resident_list(spec, true);
  list.matrices.insert(list.matrices.end(), list.vectors.begin(), list.vectors.end());
  for (const auto& experts : expert_set(spec).layers) {
    for (const StoredMlp& mlp : experts) list.matrices.insert(list.matrices.end(), {mlp.gate, mlp.up, mlp.down});
  }
  const auto disk = value_of(open_disk(tiny.catalogue.files));
  DiskDispatcher dispatcher(*disk);
  const auto weights = value_of(ResidentWeights::load(list, dispatcher, [](Bytes) { return true; }));
  std::vector<std::vector<float>> rows;
  for (const StoredMatrix& matrix : list.matrices) {
    for (uint32_t row = 0; row < matrix.rows; ++row)
      decode_row(weights.matrix(matrix), row, rows.emplace_back(matrix.columns).data());
  }
  return rows;
}

TEST(LatentFamilies, ColibriHoldsTheCheckpointsWeights) {
  EXPECT_TRUE(decoded_weights(Tiny("glmdsa_colibri")) == decoded_weights(Tiny("glmdsa")));
}

TEST(LatentFamilies, RefusesSettingsByKeyAndCause) {
  expect_refusals({
      {"deepseek3", "kv_lora_rank", whole(48), "multiple of 32"},
      {"deepseek3", "kv_lora_rank", whole(1024), "from 1 to 624"},
      {"deepseek3", "qk_rope_head_dim", whole(24), "multiple of 16"},
      {"deepseek3", "n_group", whole(5), "equal groups"},
      {"deepseek3", "topk_group", whole(5), "from 1 to 4"},
      {"deepseek3", "scoring_func", text("tanh"), "softmax and sigmoid"},
      {"deepseek3", "moe_layer_freq", whole(2), "only some"},
      {"deepseek3.gguf", "deepseek2.attention.temperature_scale", 0.1, "by their position"},
      {"glmdsa", "index_topk", whole(0), "is 0"},
      {"glmdsa", "index_head_dim", whole(512), "from 1 to 256"},
      {"glmdsa", "indexer_types", StringList{"fullnone", {4, 8}}, "full or shared"},
      {"glmdsa.gguf", "glm-dsa.nextn_predict_layers", whole(6), "from 0 to 5"},
      {"glm4moe", "partial_rotary_factor", 0.3, "multiple of 8"},
  });
  const Tiny unlisted = Tiny("glmdsa").unset("indexer_types");
  EXPECT_THAT(Tiny(unlisted).set("index_topk_pattern", text("SSSFS")).refusal(), HasSubstr("none below it"));
  EXPECT_THAT(Tiny(unlisted).set("index_topk_pattern", text("FS")).refusal(), HasSubstr("2 of 5 layers"));
  EXPECT_THAT(Tiny("glmdsa_colibri").set("v_head_dim", whole(40)).refusal(), HasSubstr("kv_b_proj"));
}

TEST(LatentFamilies, AnySettingIsRefusedOrLeavesEveryWeightInItsTensor) {
  for (const char* name : {"glmdsa.gguf", "deepseek2lite.gguf", "deepseek32", "glm4moe"})
    expect_any_setting_is_safe(name);
}

}  // namespace
}  // namespace plimsoll::modeling

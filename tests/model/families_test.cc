#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "base/errors.h"
#include "model/blocks/gqa.h"
#include "model/blocks/moe.h"
#include "model/reader/rope.h"
#include "model/spec.h"
#include "model/tiny_headers.h"

namespace plimsoll::modeling {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const std::vector<std::string> kModels{"llama", "llama3",     "mixtral",          "qwen2",   "qwen3", "qwen3moe",
                                       "olmoe", "granitemoe", "granitemoeshared", "granite", "phi3",  "phi4mini"};

const Gqa& gqa(const ModelSpec& model) { return *model.trunk[0].block.as<Gqa>(); }
const Experts& experts(const ModelSpec& model, size_t layer = 0) {
  return model.trunk[2 * layer + 1].block.as<Moe>()->experts;
}

struct Slot {
  StoredMatrix matrix;
  bool rotated = false;
};

// Every weight, present or not, in an order that does not depend on the container.
std::vector<Slot> slots(const ModelSpec& model) {
  std::vector<Slot> all{{model.embedding}, {std::get<PlainResidual>(model.readout).norm}, {model.head}};
  const auto add_mlp = [&](const StoredMlp& mlp) { all.insert(all.end(), {{mlp.gate}, {mlp.up}, {mlp.down}}); };
  for (const auto& [residual, block] : model.trunk) {
    all.push_back({std::get<PlainResidual>(residual).norm});
    if (const Gqa* a = block.as<Gqa>()) {
      all.insert(all.end(), {{a->query, true}, {a->key, true}, {a->query_bias, true}, {a->key_bias, true}});
      all.insert(all.end(),
                 {{a->value}, {a->value_bias}, {a->output}, {a->output_bias}, {a->query_norm}, {a->key_norm}});
    } else if (const Moe* moe = block.as<Moe>()) {
      all.push_back({moe->router});
      std::ranges::for_each(moe->experts.weights, add_mlp);
      add_mlp(moe->shared.value_or(Mlp{}).weights);
    } else {
      add_mlp(block.as<Mlp>()->weights);
    }
  }
  return all;
}

// The bytes of a weight, with the outputs of each head in a checkpoint's order.
std::string checkpoint_bytes(const Tiny& tiny, const ModelSpec& model, const Slot& slot) {
  std::string stored = tiny.bytes(slot.matrix);
  if (!slot.rotated || stored.empty() || model.ropes[0].style == RopeStyle::kHalves) return stored;
  const size_t outputs = slot.matrix.rows > 1 ? slot.matrix.rows : slot.matrix.columns;
  const size_t step = stored.size() / outputs;
  const size_t head = gqa(model).head_size;
  std::string ordered;
  for (size_t i = 0; i < outputs; ++i) {
    const size_t within = i % head;
    ordered += stored.substr((i - within + 2 * (within % (head / 2)) + within / (head / 2)) * step, step);
  }
  return ordered;
}

void expect_same_weights(const Tiny& a, const Tiny& b) {
  const ModelSpec model_a = a.spec();
  const ModelSpec model_b = b.spec();
  const std::vector<Slot> slots_a = slots(model_a);
  const std::vector<Slot> slots_b = slots(model_b);
  ASSERT_EQ(slots_a.size(), slots_b.size());
  for (size_t i = 0; i < slots_a.size(); ++i) {
    EXPECT_EQ(slots_a[i].matrix.rows, slots_b[i].matrix.rows) << "weight " << i;
    EXPECT_TRUE(checkpoint_bytes(a, model_a, slots_a[i]) == checkpoint_bytes(b, model_b, slots_b[i])) << "weight " << i;
  }
}

std::vector<double> settings_of(const ModelSpec& model) {
  const Gqa& attention = gqa(model);
  const Experts routing = model.trunk[1].block.as<Moe>() != nullptr ? experts(model) : Experts{};
  const float residual_scale = std::get<PlainResidual>(model.trunk[0].residual).scale;
  return {1.0 * model.width,        1.0 * model.vocabulary,         1.0 * model.max_context,
          model.norm_epsilon,       model.embedding_scale,          residual_scale,
          model.logit_divisor,      model.ropes[0].magnitude,       1.0 * attention.heads,
          1.0 * attention.kv_heads, 1.0 * attention.head_size,      attention.score_scale,
          1.0 * routing.used,       routing.renormalize ? 1.0 : 0.0};
}

class EachFamily : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Families, EachFamily, testing::ValuesIn(kModels), [](const auto& test) { return test.param; });

TEST_P(EachFamily, BothContainersGiveOneModel) {
  const Tiny folder(GetParam());
  const Tiny gguf(GetParam() + ".gguf");
  expect_same_weights(folder, gguf);
  const ModelSpec expected = folder.spec();
  const ModelSpec model = gguf.spec();
  EXPECT_EQ(model.family, expected.family);
  EXPECT_EQ(settings_of(model), settings_of(expected));

  std::vector<float> divisors(model.ropes[0].frequencies.size(), 1);
  const std::string stored = gguf.bytes(model.ropes[0].divisors);
  stored.copy(reinterpret_cast<char*>(divisors.data()), stored.size());
  ASSERT_EQ(divisors.size(), expected.ropes[0].frequencies.size());
  for (size_t i = 0; i < divisors.size(); ++i) {
    EXPECT_FLOAT_EQ(model.ropes[0].frequencies[i] / divisors[i], expected.ropes[0].frequencies[i]);
  }
}

TEST_P(EachFamily, NamesEveryMisshapenTensor) {
  for (const char* suffix : {"", ".gguf"}) {
    Tiny tiny(GetParam() + suffix);
    for (TensorInfo& tensor : tiny.catalogue.tensors) {
      ++tensor.shape[0];
      EXPECT_THAT(tiny.refusal(), HasSubstr("tensor " + tensor.name + " has shape"));
      --tensor.shape[0];
    }
  }
}

TEST_P(EachFamily, NamesEveryMissingTensorOfACheckpoint) {
  const Tiny complete(GetParam());
  for (const TensorInfo& tensor : complete.catalogue.tensors) {
    EXPECT_THAT(Tiny(complete).remove(tensor.name).refusal(), HasSubstr("tensor " + tensor.name + " is missing"));
  }
}

TEST(Families, SplitGgufIsTheWholeOne) {
  expect_same_weights(Tiny("split-00002-of-00003.gguf"), Tiny("qwen3moe.gguf"));
}

TEST(Families, QuantizedExpertsTileTheirTensors) {
  Tiny tiny("quantized.gguf");
  const ModelSpec model = tiny.spec();
  std::set<WeightType> types;
  for (size_t layer = 0; layer < model.trunk.size() / 2; ++layer) {
    const std::vector<StoredMlp>& all = experts(model, layer).weights;
    const TensorInfo& down = tiny.tensor("blk." + std::to_string(layer) + ".ffn_down_exps.weight");
    EXPECT_EQ(all.front().down.offset, down.offset);
    EXPECT_EQ(all.back().down.offset + all.back().down.size().count(), down.offset + down.size);
    types.insert({all[0].gate.type, all[0].up.type, all[0].down.type});
  }
  EXPECT_EQ(types.size(), 11U) << "the types of tools/tiny_models.py";
}

TEST(Families, FusedGgufExpertsHoldGateThenUp) {
  Tiny tiny("mixtral.gguf");
  tiny.copy("blk.0.ffn_gate_exps.weight", "blk.0.ffn_gate_up_exps.weight");
  tiny.remove("blk.0.ffn_gate_exps.weight").remove("blk.0.ffn_up_exps.weight");
  TensorInfo& fused = tiny.tensor("blk.0.ffn_gate_up_exps.weight");
  fused.shape[1] *= 2;
  const StoredMlp second = experts(tiny.spec()).weights[1];
  EXPECT_EQ(second.gate.offset, fused.offset + 2 * second.gate.size().count());
  EXPECT_EQ(second.up.offset, fused.offset + 3 * second.gate.size().count());
}

TEST(Families, EarlyMixtralGgufHasATensorPerExpert) {
  Tiny tiny("mixtral.gguf");
  for (const std::string stem : {"blk.0.ffn_gate", "blk.0.ffn_up", "blk.0.ffn_down"}) {
    const TensorInfo stack = tiny.tensor(stem + "_exps.weight");
    for (uint64_t expert = 0; expert < stack.shape[2]; ++expert) {
      const std::string name = stem + "." + std::to_string(expert) + ".weight";
      TensorInfo& added = tiny.copy(stack.name, name).tensor(name);
      added.shape[2] = 1;
      added.offset += expert * stack.size / stack.shape[2];
    }
    tiny.remove(stack.name);
  }
  expect_same_weights(tiny, Tiny("mixtral.gguf"));
}

TEST(Families, RoutingFollowsTheFamilyAndItsConfig) {
  EXPECT_TRUE(experts(Tiny("mixtral").spec()).renormalize);
  EXPECT_FALSE(experts(Tiny("olmoe").spec()).renormalize);
  EXPECT_TRUE(experts(Tiny("olmoe").set("norm_topk_prob", true).spec()).renormalize);
  EXPECT_FALSE(experts(Tiny("qwen3moe").unset("norm_topk_prob").spec()).renormalize);
  EXPECT_EQ(experts(Tiny("qwen3moe").unset("num_experts").set("num_local_experts", whole(8)).spec()).count(), 8U);

  const ModelSpec mixed = Tiny("qwen3moe_mixed").spec();
  EXPECT_NE(mixed.trunk[3].block.as<Mlp>(), nullptr);
  EXPECT_FALSE(experts(mixed, 2).renormalize);
  EXPECT_THAT(Tiny("qwen3moe").set("decoder_sparse_step", whole(2)).refusal(),
              HasSubstr("model.layers.0.mlp.gate_proj.weight is missing"));
}

TEST(Families, TiedHeadIsHeldOnce) {
  const std::string embedding = "model.embed_tokens.weight";
  EXPECT_FALSE(Tiny("llama3").copy(embedding, "lm_head.weight").spec().head.present());
  EXPECT_FALSE(Tiny("llama3").unset("tie_word_embeddings").spec().head.present());
  expect_same_weights(Tiny("llama3").copy(embedding, "lm_head.weight").remove(embedding), Tiny("llama3"));
}

TEST(Families, ContextFollowsYarnAndStopsAtASlidingWindow) {
  EXPECT_EQ(Tiny("qwen2").spec().max_context, 4096U);
  EXPECT_EQ(Tiny("qwen2").set("max_position_embeddings", whole(512)).spec().max_context, 4096U);
  EXPECT_EQ(Tiny("qwen2").set("use_sliding_window", true).spec().max_context, 32U);
  const StringList all_full{"full_attentionfull_attention", {14, 28}};
  EXPECT_EQ(Tiny("qwen2").set("use_sliding_window", true).set("layer_types", all_full).spec().max_context, 4096U);
  EXPECT_EQ(Tiny("llama3").set("sliding_window", whole(100)).spec().max_context, 4096U);
  EXPECT_EQ(Tiny("llama3").set("model_type", text("mistral")).set("sliding_window", whole(100)).spec().max_context,
            100U);
  EXPECT_EQ(Tiny("llama.gguf").set("llama.attention.sliding_window", whole(100)).spec().max_context, 100U);
  EXPECT_EQ(Tiny("llama.gguf").set("llama.attention.sliding_window", whole(0)).spec().max_context, 4096U);
}

TEST(Families, RopeMatchesTransformers) {
  const auto source = local_files();
  const std::vector<std::string> cases = value_of(source->list(PLIMSOLL_TEST_DATA "/rope"));
  ASSERT_FALSE(cases.empty());
  for (const std::string& name : cases) {
    SCOPED_TRACE(name);
    const Catalogue catalogue{.container = Container::kSafetensors,
                              .source = source,
                              .metadata = value_of(read_json_metadata(*source, PLIMSOLL_TEST_DATA "/rope/" + name))};
    Settings settings(catalogue, "");
    Tensors tensors(catalogue, settings);
    const Rope rope = read_rope(settings, tensors, {}, settings.count({"", "head_dim"}, 256));
    const std::vector<double> expected = settings.numbers({"", "expected.frequencies"});
    EXPECT_THAT(rope.frequencies,
                testing::Pointwise(testing::FloatEq(), std::vector<float>(expected.begin(), expected.end())));
    EXPECT_FLOAT_EQ(rope.magnitude, static_cast<float>(settings.positive({"", "expected.magnitude"})));
    EXPECT_TRUE(settings.status().ok());
  }
}

TEST(Families, RefusesSettingsByKeyAndCause) {
  expect_refusals({
      {"llama", "model_type", text("gemma2"), "\"gemma2\"; the supported families are llama, mistral, mixtral, qwen2"},
      {"llama.gguf", "general.architecture", text("a\x1b[2J"), "\"a?[2J\"; the supported families are llama, qwen2"},
      {"llama", "hidden_act", text("gelu"), "only silu"},
      {"llama", "hidden_size", text("64"), "whole number"},
      {"llama", "num_hidden_layers", whole(0), "is 0"},
      {"llama.gguf", "llama.block_count", whole(int64_t{1} << 32), "from 1 to 1024"},
      {"llama", "num_key_value_heads", whole(3), "not a multiple"},
      {"llama", "head_dim", whole(24), "multiple of 16"},
      {"llama", "head_dim", whole(528), "up to 512"},
      {"llama", "rms_norm_eps", -1.0, "positive"},
      {"llama.gguf", "llama.attention.layer_norm_rms_epsilon", std::nan(""), "positive"},
      {"llama", "rope_theta", 1.0, "above 1"},
      {"llama", "partial_rotary_factor", 0.5, "part of each head"},
      {"llama.gguf", "llama.rope.dimension_count", whole(8), "part of each head"},
      {"llama.gguf", "llama.rope.scaling.type", text("longrope"), "longrope"},
      {"llama.gguf", "llama.attention.causal", false, "only causal"},
      {"llama.gguf", "llama.attention.value_length", whole(32), "another size"},
      {"llama3", "rope_scaling.rope_type", text("dynamic"), "dynamic"},
      {"qwen3", "rope_parameters.full_attention.rope_theta", 1e4, "per kind of layer"},
      {"olmoe", "clip_qkv", 8.0, "clipping"},
      {"olmoe", "num_experts_per_tok", whole(9), "from 1 to 8"},
      {"qwen3moe.gguf", "qwen3moe.expert_gating_func", whole(2), "other than softmax"},
      {"qwen3moe.gguf", "qwen3moe.expert_weights_scale", 2.5, "scaling"},
      {"granite.gguf", "granite.rope.scaling.finetuned", false, "without rotation"},
      {"phi4mini", "rope_scaling.long_factor", std::vector<double>(11, 1), "12 positive numbers"},
      {"phi4mini", "rope_scaling.short_factor", std::vector<double>(12, 0), "12 positive numbers"},
      {"phi3", "rope_scaling.long_factor", std::vector<double>(8, 1), "another rotation"},
      {"phi4mini", "partial_rotary_factor", 0.4, "multiple of 8"},
      {"zaya.gguf", "zaya1.ssm.conv_kernel", whole(3), "2 taps"},
      {"zaya.gguf", "zaya1.expert_used_count", whole(2), "more than one expert"},
      {"granitemoe", "logits_scaling", 0.0, "positive"},
  });
  EXPECT_THAT(Tiny("llama").unset("hidden_size").refusal(), HasSubstr("hidden_size is missing from config.json"));
  EXPECT_THAT(Tiny("llama").unset("model_type").refusal(), HasSubstr("model_type is missing"));
}

TEST(Families, Phi3SlidesOnlyWhereAContextCanPassItsWindow) {
  EXPECT_EQ(gqa(Tiny("phi3").spec()).window, 80);
  EXPECT_EQ(Tiny("phi3.gguf").spec().max_context, 4096);
  EXPECT_FALSE(has_state(Tiny("phi4mini").spec()));
  EXPECT_FALSE(has_state(Tiny("phi3.gguf").set("phi3.attention.sliding_window", whole(0)).spec()));
}

TEST(Families, LongRopeTakesItsOlderNameAndAStatedMagnitude) {
  const ModelSpec model =
      Tiny("phi4mini").set("rope_scaling.type", text("su")).set("rope_scaling.attention_factor", 1.5).spec();
  ASSERT_TRUE(model.long_rope);
  EXPECT_EQ(model.long_rope->short_context, 256);
  EXPECT_EQ(model.long_rope->rope.magnitude, 1.5);
  EXPECT_EQ(model.ropes[0].magnitude, 1.5);
}

TEST(Families, LongRopeNeedsBothListsOfFactors) {
  for (const std::string name : {"rope_factors_short.weight", "rope_factors_long.weight"}) {
    EXPECT_THAT(Tiny("phi4mini.gguf").remove(name).refusal(), HasSubstr("rope_factors_short.weight"));
  }
  EXPECT_THAT(Tiny("phi4mini").unset("rope_scaling.long_factor").refusal(), HasSubstr("long_factor must have"));
}

TEST(Families, RefusesTypesByName) {
  EXPECT_THAT(Tiny("zaya.gguf").retype("blk.1.cca_conv_grp.weight", WeightType::Q8_0, "Q8_0").refusal(),
              HasSubstr("cca_conv_grp.weight has type Q8_0"));
  EXPECT_THAT(Tiny("llama.gguf").retype("blk.1.ffn_up.weight", std::nullopt, "TQ1_0").refusal(),
              AllOf(HasSubstr("blk.1.ffn_up.weight has type TQ1_0"), HasSubstr("Q4_K")));
  EXPECT_THAT(Tiny("llama.gguf").retype("output_norm.weight", WeightType::Q8_0, "Q8_0").refusal(),
              HasSubstr("output_norm.weight has type Q8_0"));
  const std::string expert = "model.layers.1.mlp.experts.5.up_proj.weight";
  EXPECT_THAT(Tiny("qwen3moe").retype(expert, WeightType::F16, "F16").refusal(), HasSubstr(expert + " has type F16"));
  EXPECT_THAT(Tiny("llama").remove("lm_head.weight").set("quantization_config.quant_method", text("awq")).refusal(),
              HasSubstr("awq"));
  EXPECT_THAT(Tiny("zaya").set("quantization.bits", whole(4)).refusal(), HasSubstr("MLX folders of zaya"));
}

TEST(Families, RefusesTensorsThatWouldBeLeftOut) {
  EXPECT_THAT(Tiny("zaya.gguf").copy("output_norm.weight", "blk.0.attn_k.bias").refusal(), HasSubstr("has biases"));
  EXPECT_THAT(Tiny("llama.gguf").copy("output_norm.weight", "blk.0.ffn_down.bias").refusal(),
              HasSubstr("blk.0.ffn_down.bias is not supported"));
  EXPECT_THAT(Tiny("llama").set("attention_bias", false).refusal(), HasSubstr("_proj.bias is not supported"));
  EXPECT_THAT(Tiny("llama").set("num_hidden_layers", whole(1)).refusal(), HasSubstr("tensor model.layers.1."));
  Tiny with_extras("llama");
  with_extras.copy("model.norm.weight", "model.layers.0.self_attn.rotary_emb.inv_freq");
  with_extras.copy("model.norm.weight", "v_head.summary.weight");
  EXPECT_EQ(with_extras.refusal(), "accepted");
}

TEST(Families, RefusesAVocabularyAlone) {
  Tiny tiny("llama.gguf");
  tiny.catalogue.tensors.clear();
  EXPECT_THAT(tiny.refusal(), HasSubstr("no tensors"));
}

TEST(Families, AnySettingIsRefusedOrLeavesEveryWeightInItsTensor) {
  std::vector<Tiny> models;
  for (const std::string& name : kModels) models.insert(models.end(), {Tiny(name), Tiny(name + ".gguf")});
  const std::vector<MetadataValue> values{whole(0),
                                          whole(-1),
                                          whole(1),
                                          whole(2),
                                          whole(4096),
                                          whole(1 << 20),
                                          whole(int64_t{1} << 62),
                                          1e-37,
                                          1e300,
                                          std::numeric_limits<double>::infinity(),
                                          true,
                                          text("yarn"),
                                          std::vector<double>{1, 2}};
  const auto any_below = [](size_t count) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, count)); };
  EXPECT_TRUE(rc::check([&] {
    for (Tiny tiny : models) {
      const auto& keys = tiny.catalogue.metadata.values();
      const std::string key = std::next(keys.begin(), static_cast<ptrdiff_t>(any_below(keys.size())))->first;
      const auto model = describe_model(tiny.set(key, values[any_below(values.size())]).catalogue);
      if (!model.ok()) continue;
      RC_ASSERT(model->max_context > 0U);
      RC_ASSERT(std::isfinite(std::ranges::max(model->ropes[0].frequencies)));
      for (const Slot& slot : slots(*model)) {
        RC_ASSERT(!slot.matrix.present() || lies_in_a_tensor(tiny.catalogue, slot.matrix));
      }
    }
  }));
}

}  // namespace
}  // namespace plimsoll::modeling

#include "plimsoll/sequence.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "support/sequence_twin.h"

namespace plimsoll {
namespace {

using testing::HasSubstr;

Sequence filled(Engine& engine, uint32_t count) {
  Sequence sequence = engine.new_sequence();
  must(feed(engine, sequence, random_tokens(1, count)));
  return sequence;
}

// The logits after one more token, which is then taken back.
Logits probe(Engine& engine, Sequence& sequence) {
  Logits logits;
  must(feed(engine, sequence, {&kProbe, 1}, &logits));
  must(sequence.truncate(sequence.tokens() - 1));
  return logits;
}

// As a share of the largest logit.
float difference(const Logits& a, const Logits& b) {
  float largest = 0, worst = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    largest = std::max(largest, std::abs(a[i]));
    if (const float gap = std::abs(a[i] - b.at(i)); !(gap <= worst)) worst = gap;
  }
  return worst / largest;
}

Engine engine_with(const Model& model, KvTypes types) {
  Options options = roomy_options();
  options.kv_types = types;
  return must(Engine::load(model, options));
}

// Applies the same random operations to sequences and to their twins.
class Trial {
 public:
  Trial(const Model& model, KvTypes types, uint32_t seed)
      : engine_(engine_with(model, types)), oracle_(engine_with(model, types)), random_(seed), twins_(3) {
    while (sequences_.size() < twins_.size()) sequences_.push_back(engine_.new_sequence());
  }

  void operate() {
    const size_t i = below(3), other = below(3);
    Sequence& sequence = sequences_[i];
    Twin& twin = twins_[i];
    const auto begin = static_cast<int32_t>(below(twin.next_position() + 1));
    const Positions range{begin, begin + static_cast<int32_t>(below(130))};
    const auto distance = static_cast<int32_t>(below(200)) - 100, divisor = static_cast<int32_t>(1 + below(3));
    const uint32_t count = below(150), kind = below(32);
    if (kind < 10 && twin.rows.size() < 200) {
      const std::vector<Token> tokens = random_tokens(random_(), count);
      must(feed(engine_, sequence, tokens));
      for (const Token token : tokens) twin.append(token, twin.next_position());
    } else if (kind < 16) {
      must(sequence.remove(range));
      twin.remove(range);
    } else if (kind < 21) {
      sequence = sequences_[other].fork();
      twin = Twin(twins_[other]);
    } else if (kind < 25) {
      EXPECT_EQ(sequence.shift(range, distance).ok(), twin.move(range, 1, distance));
    } else if (kind < 27) {
      EXPECT_EQ(sequence.divide(range, divisor).ok(), twin.move(range, divisor, 0));
    } else if (kind < 29) {
      must(load(sequence, saved(sequences_[other])));
      const std::vector<Twin::Row> rows = twins_[other].rows;
      twin = {};
      for (const Twin::Row& row : rows) twin.append(row.token, row.position);
      twin.rows = rows;
    } else if (kind < 31) {
      must(sequence.truncate(count));
      twin.truncate(count);
    } else {
      keep_only(sequences_, sequence);
      for (Twin& each : twins_) each.truncate(&each == &twin ? each.rows.size() : 0);
    }
  }

  void compare_memory() {
    const Bytes page = engine_.parts().runner->layout().page_bytes();
    std::set<const uint32_t*> distinct;
    for (size_t i = 0; i < twins_.size(); ++i) {
      const Twin& twin = twins_[i];
      ASSERT_EQ(sequences_[i].tokens(), twin.rows.size());
      EXPECT_EQ(sequences_[i].greatest_position().value_or(-1), twin.next_position() - 1);
      EXPECT_EQ(sequences_[i].least_position().value_or(-1),
                twin.rows.empty() ? -1 : std::ranges::min(twin.rows, {}, &Twin::Row::position).position);
      Bytes shared, own;
      for (const auto& each : twin.pages) {
        (each.use_count() > 1 ? shared : own) += page;
        distinct.insert(each.get());
      }
      EXPECT_EQ(sequences_[i].memory().shared, shared);
      EXPECT_EQ(sequences_[i].memory().own, own);
    }
    EXPECT_EQ(engine_.statistics().context, page * distinct.size());
  }

  // Bit for bit unless keys have been turned.
  void compare_logits(float tolerance) {
    const size_t i = below(3);
    Twin& twin = twins_[i];
    const bool moved = std::ranges::any_of(twin.rows, &Twin::Row::moved);
    EXPECT_LE(difference(twin.probe(oracle_), probe(engine_, sequences_[i])), moved ? tolerance : 0);
    twin.append(kProbe, twin.next_position());
    twin.truncate(twin.rows.size() - 1);
  }

 private:
  uint32_t below(uint32_t bound) { return random_() % bound; }

  Engine engine_, oracle_;
  std::mt19937 random_;
  std::vector<Sequence> sequences_;
  std::vector<Twin> twins_;
};

class SequenceByModel : public testing::TestWithParam<const char*> {};

TEST_P(SequenceByModel, RandomOperationsAgreeWithASimpleModel) {
  Model::Parts parts = tiny_model(GetParam()).parts();
  parts.spec.trunk.erase(parts.spec.trunk.begin() + 2, parts.spec.trunk.end());
  const Model model(std::make_shared<Model::Parts>(std::move(parts)));
  uint32_t seed = 0;
  for (const KvTypes types : {KvTypes{KvType::kF32, KvType::kF32}, KvTypes{KvType::kF32, KvType::kQ8_0}}) {
    Trial trial(model, types, ++seed);
    for (int step = 0; step < 200 && !HasFailure(); ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      trial.operate();
      trial.compare_memory();
      if (step % 3 == 0) trial.compare_logits(1e-3F);
    }
  }
}

// Attention sees only differences of positions.
TEST_P(SequenceByModel, ShiftingEverythingKeepsTheLogitsInEveryLayer) {
  Engine engine = engine_with(tiny_model(GetParam()), {KvType::kF32, KvType::kF32});
  Sequence original = filled(engine, 100);
  const Logits before = probe(engine, original);
  Sequence shifted = original.fork();
  ASSERT_TRUE(shifted.can_shift());
  must(shifted.shift({}, 300));
  EXPECT_EQ(shifted.least_position(), 300);
  EXPECT_LT(difference(before, probe(engine, shifted)), 1e-3);
  must(shifted.shift({300, 390}, -300));
  EXPECT_GT(difference(before, probe(engine, shifted)), 1e-2);
  EXPECT_EQ(probe(engine, original), before);
}

TEST_P(SequenceByModel, SavedStateGoesOnWithTheSameBits) {
  const Model model = tiny_model(GetParam());
  Engine first = engine_with(model, {KvType::kQ8_0, KvType::kF16}),
         second = engine_with(model, {KvType::kQ8_0, KvType::kF16});
  Sequence original = filled(first, 150), empty = first.new_sequence(), copy = filled(second, 10);
  must(original.remove({10, 20}));
  std::istringstream in(saved(original) + saved(empty));
  must(copy.load(in));
  EXPECT_EQ(probe(second, copy), probe(first, original));
  must(copy.load(in));
  EXPECT_EQ(copy.greatest_position(), std::nullopt);
}

TEST_P(SequenceByModel, MemoryIsDividedByKind) {
  Options options = roomy_options();
  options.kv_types = {KvType::kQ8_0, KvType::kF16};
  options.draft = 0;  // the plan gives a draft layer's rows a line of their own
  Engine engine = must(Engine::load(tiny_model(GetParam()), options));
  const SequenceMemory memory = filled(engine, 65).memory();
  const PageContents& page = engine.parts().runner->layout().contents();
  EXPECT_EQ(memory.keys + memory.values, page.kv * 2);
  EXPECT_LE(memory.keys, memory.values);
  EXPECT_EQ(memory.latents, page.latent_kv * 2);
  EXPECT_EQ(memory.indexer_keys, page.indexer_keys * 2);
  EXPECT_EQ(memory.keys + memory.values + memory.latents + memory.indexer_keys + memory.headers, memory.total());
}

INSTANTIATE_TEST_SUITE_P(Every, SequenceByModel,
                         testing::Values("llama3.gguf", "qwen2", "glm4moe", "glm4moelite", "deepseek32", "glmdsa"));

TEST(Sequence, RoundedKeysAreMovedExactlyAndTurnedClosely) {
  Model::Parts parts = tiny_model("qwen2").parts();
  parts.spec.trunk.erase(parts.spec.trunk.begin() + 2, parts.spec.trunk.end());
  const Model model(std::make_shared<Model::Parts>(std::move(parts)));
  for (const auto& [type, tolerance] : {std::pair(KvType::kF16, 5e-3F), std::pair(KvType::kQ8_0, 5e-2F)}) {
    Trial trial(model, {type, type}, 3);
    for (int step = 0; step < 100 && !HasFailure(); ++step) {
      trial.operate();
      trial.compare_logits(tolerance);
    }
  }
}

class SequenceInLeastMemory : public testing::Test {
 protected:
  Model model_ = tiny_model("qwen3moe.gguf");
  Engine engine_ = must(Engine::load(model_, tight(model_, {.context = 256, .threads = 1})));
};

TEST_F(SequenceInLeastMemory, AWindowSlidesForEver) {
  Sequence sequence = filled(engine_, 256);
  for (uint32_t round = 0; round < 40; ++round) {
    must(sequence.remove({4, 54}));
    must(sequence.shift({54}, -50));
    must(feed(engine_, sequence, random_tokens(round, 50)));
    ASSERT_EQ(sequence.greatest_position(), 255);
  }
}

TEST_F(SequenceInLeastMemory, WhatCannotGetItsPagesChangesNothing) {
  Sequence sequence = filled(engine_, 192);
  const Sequence sharer = sequence.fork();
  const std::string before = saved(sequence);
  for (const Status& status :
       {sequence.remove({0, 1}), sequence.shift({}, 1), sequence.divide({}, 2), load(sequence, before)}) {
    EXPECT_THAT(message_of(status), HasSubstr("more pages of context"));
  }
  EXPECT_TRUE(saved(sequence) == before);
  EXPECT_EQ(sequence.memory().own, Bytes());
  must(sequence.remove({130, 140}));
  EXPECT_TRUE(saved(sharer) == before);
}

TEST_F(SequenceInLeastMemory, RefusesSenselessEdits) {
  Sequence sequence = filled(engine_, 10);
  const std::string before = saved(sequence);
  EXPECT_THAT(message_of(sequence.remove({5, 2})), HasSubstr("no range"));
  EXPECT_THAT(message_of(sequence.shift({-1, 2}, 1)), HasSubstr("no range"));
  EXPECT_THAT(message_of(sequence.shift({3}, -4)), HasSubstr("position 3 to -1"));
  EXPECT_THAT(message_of(sequence.shift({}, std::numeric_limits<int32_t>::max())), HasSubstr("between 0 and"));
  EXPECT_THAT(message_of(sequence.divide({}, 0)), HasSubstr("at least 1"));
  EXPECT_TRUE(saved(sequence) == before);
}

TEST_F(SequenceInLeastMemory, RefusesStateThatIsNotItsOwn) {
  Sequence sequence = filled(engine_, 70);
  const std::string state = saved(sequence);
  const auto refusal = [&](const Model& model, KvTypes types, uint32_t tokens) {
    Engine other = engine_with(model, types);
    return message_of(load(sequence, saved(filled(other, tokens))));
  };
  EXPECT_THAT(refusal(tiny_model("qwen3moe"), {}, 1), HasSubstr("another model"));
  EXPECT_THAT(refusal(model_, {KvType::kF16, KvType::kQ8_0}, 1), HasSubstr("Options::kv_types f16,q8_0"));
  EXPECT_THAT(refusal(model_, {}, 257), HasSubstr("raise Options::context"));
  EXPECT_THAT(message_of(load(sequence, "")), HasSubstr("no saved sequence"));
  for (size_t at = 0; at < state.size(); at += at < 100 ? 1 : 499) {
    std::string damaged = state;
    damaged[at] ^= 1;
    EXPECT_FALSE(load(sequence, damaged).ok()) << at;
    EXPECT_FALSE(load(sequence, state.substr(0, at)).ok()) << at;
  }
  EXPECT_TRUE(saved(sequence) == state);
  EXPECT_EQ(engine_.statistics().context, sequence.memory().total());

  std::ostream broken(nullptr);
  EXPECT_THAT(message_of(sequence.save(broken)), HasSubstr("could not be written"));
}

}  // namespace
}  // namespace plimsoll

// Models with a state: their sequences, their snapshots in memory and on disk, and their plans.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "model/inventory.h"
#include "support/faulty_disk.h"
#include "support/scratch_folder.h"
#include "support/sequence_twin.h"

namespace plimsoll {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using Tokens = std::vector<Token>;

Tokens joined(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Stateful : public testing::TestWithParam<const char*> {
 protected:
  Engine start() const { return must(Engine::load(model_, options_)); }

  Request request_for(const Tokens& prompt, std::vector<uint32_t> boundaries = {}) const {
    Request request = sampled_request(prompt, 6);
    request.boundaries = std::move(boundaries);
    return request;
  }

  // In one piece, and with no cache.
  Reply cold(Request request) const {
    request.boundaries.clear();
    request.keep_going = {};
    const Options options{.memory = MiB(512), .context = 4096, .threads = 1, .prefix_entries = 0};
    return must(must(Engine::load(model_, options)).generate(std::move(request)));
  }

  Reply expect_reuse(Engine& engine, const Request& request, uint32_t cached_tokens) const {
    Reply reply = must(engine.generate(request));
    EXPECT_TRUE(same_bits(reply, cold(request)));
    EXPECT_EQ(reply.cached_tokens, cached_tokens);
    return reply;
  }

  Reply expect_after_restart(const Request& request, uint32_t cached_tokens) const {
    Engine engine = start();
    return expect_reuse(engine, request, cached_tokens);
  }

  void run_together(Engine& engine, const std::vector<Request>& requests) const {
    std::map<size_t, Reply> replies;
    for (size_t i = 0; i < requests.size(); ++i) {
      must(engine.submit(requests[i], [&, i](Result<Reply> reply) { replies[i] = must(std::move(reply)); }));
    }
    while (engine.step()) {
      const Statistics now = engine.statistics();
      ASSERT_LE(now.context + now.prefixes + now.scratch + now.experts, engine.plan().pool);
    }
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_TRUE(replies.at(i).finish == Finish::kCancelled || same_bits(replies.at(i), cold(requests[i]))) << i;
    }
  }

  Model model_ = tiny_model(GetParam());
  Options options_ = roomy_options();
  const PageLayout layout_{model_.parts().spec, {}};
  const Bytes state_ = layout_.state_bytes() + layout_.window().kv_bytes * 2;  // the tiny window takes two pages
  const Tokens prompt_ = random_tokens(1, 200);
  const Tokens half_ = {prompt_.begin(), prompt_.begin() + 100};
};

TEST_P(Stateful, ResumesOnlyAtSnapshotsWithTheSameBits) {
  options_.prefix_cache = MiB(64);  // so that none is evicted
  Engine engine = start();
  expect_reuse(engine, request_for(joined(half_, random_tokens(2, 30)), {70, 100}), 0);
  const Reply reply = expect_reuse(engine, request_for(prompt_), 100);
  expect_reuse(engine, request_for(prompt_), 200);
  expect_reuse(engine, request_for(joined(prompt_, {1, 2, 3})), 200);
  expect_reuse(engine, request_for(joined(joined(prompt_, reply.tokens), {1})), 205);
  expect_reuse(engine, request_for(half_), 70);  // no logits were kept at 100
  expect_reuse(engine, request_for({prompt_.begin(), prompt_.begin() + 69}), 0);
}

TEST_P(Stateful, KeepsTheStartOfTheTurnInTheLeastMemory) {
  options_ = tight(model_, {.context = 256, .threads = 1});
  Engine engine = start();
  expect_reuse(engine, request_for(joined(prompt_, {1, 2, 3}), {100, 200}), 0);
  expect_reuse(engine, request_for(joined(prompt_, random_tokens(2, 50))), 200);
}

TEST_P(Stateful, RestoresSnapshotsFromDisk) {
  const ScratchFolder folder;
  options_.cache_dir = folder.path();
  for (const uint32_t entries : {64, 0}) {
    options_.prefix_entries = entries;
    expect_after_restart(request_for(joined(half_, random_tokens(2, 30)), {64, 100}), 0);
    const Reply reply = expect_after_restart(request_for(prompt_), 100);
    expect_after_restart(request_for(prompt_), 200);
    expect_after_restart(request_for(joined(joined(prompt_, reply.tokens), {1})), 205);
    expect_after_restart(request_for(half_), 64);
    fs::remove_all(fs::path(folder.path()) / "plimsoll-prefixes");
  }
}

TEST_P(Stateful, FallsBackToAnEarlierSnapshotWhateverIsDamaged) {
  const ScratchFolder folder;
  options_.cache_dir = folder.path();
  const Request request = request_for(half_, {40, 70});
  const Reply expected = expect_after_restart(request, 0);
  const fs::path entries = folder.path() + "/plimsoll-prefixes", sound = folder.path() + "/sound";
  fs::rename(entries, sound);
  fs::remove_all(sound / "index");
  std::multiset<uint32_t> found;
  for (const fs::path& path : fs::directory_iterator(sound)) {
    fs::copy(sound, entries);
    std::fstream(entries / path.filename(), std::ios::in | std::ios::out).seekp(-8, std::ios::end) << "damaged!";
    const Reply reply = must(start().generate(request));
    EXPECT_TRUE(same_bits(reply, expected));
    found.insert(reply.cached_tokens);
    fs::remove_all(entries);
  }
  // Two pages; the logits and the state at the prompt's end; and three states that it does not need. Windows have one
  // more entry, the full first page, which is a state of its own. With a state block too, each state is two entries.
  if (layout_.window().tokens > 0 && layout_.state_bytes() > Bytes()) {
    EXPECT_THAT(found, testing::ElementsAre(0, 40, 70, 70, 70, 100, 100, 100, 100, 100, 100, 100));
  } else if (layout_.window().tokens > 0) {
    EXPECT_THAT(found, testing::ElementsAre(0, 64, 70, 70, 100, 100, 100, 100));
  } else {
    EXPECT_THAT(found, testing::ElementsAre(0, 40, 70, 70, 100, 100, 100));
  }
}

TEST_P(Stateful, RequestsShareWhatTheyHaveInCommon) {
  options_.parallel = 4;
  for (const uint32_t entries : {64, 0}) {
    options_.prefix_entries = entries;
    Engine same = start(), parting = start();
    std::vector<Request> samples, questions;
    for (uint32_t i = 0; i < 4; ++i) {
      samples.push_back(sampled_request(prompt_, 10, i));
      questions.push_back(sampled_request(joined(prompt_, Tokens(20, static_cast<Token>(i))), 10));
    }
    run_together(same, samples);
    EXPECT_EQ(same.statistics().computed_tokens, 199 + 4 * 10);
    run_together(parting, questions);
    EXPECT_EQ(parting.statistics().computed_tokens, 200 + 4 * (20 + 9));
  }
}

TEST_P(Stateful, ACancelledStepLeavesNoHalfAdvancedState) {
  options_.chunk = 80;
  options_.parallel = 2;
  // With the least memory there may be no room for a checkpoint, and the step is then finished.
  for (const Options& options : {options_, tight(model_, options_)}) {
    Engine engine = must(Engine::load(model_, options));
    const bool roomy = options.memory == options_.memory;
    // There a span would take the whole prompt, and leave nothing.
    Request interrupted = request_for(prompt_, roomy ? std::vector<uint32_t>() : std::vector<uint32_t>{60});
    interrupted.keep_going = [](uint32_t done) { return done <= 100; };
    run_together(engine, roomy ? std::vector{sampled_request({1, 2, 3}, 30), interrupted} : std::vector{interrupted});
    const Reply resumed = must(engine.generate(request_for(prompt_)));
    EXPECT_TRUE(same_bits(resumed, cold(request_for(prompt_))));
    EXPECT_GT(resumed.cached_tokens, 0);
    EXPECT_LE(resumed.cached_tokens, roomy ? 100 : 180);
  }
}

TEST_P(Stateful, CancellingWithinADecodeStepKeepsTheReply) {
  Engine engine = start();
  Request request = request_for(prompt_);
  int tokens = 0, polls = 0;
  request.on_token = [&](const ReplyToken&) { return ++tokens > 0; };
  request.keep_going = [&](uint32_t) { return tokens < 3 || ++polls < 3; };
  const Reply reply = must(engine.generate(request));
  ASSERT_EQ(reply.tokens.size(), 3);
  expect_reuse(engine, request_for(joined(joined(prompt_, reply.tokens), {1})), 203);
}

TEST_P(Stateful, ASequenceForksSavesAndLoadsButNeverGoesBack) {
  Engine engine = start(), second = start();
  Sequence sequence = engine.new_sequence(), loaded = second.new_sequence();
  must(feed(engine, sequence, half_));
  const std::string state = saved(sequence);
  EXPECT_FALSE(sequence.can_shift());
  for (const Status& status : {sequence.truncate(99), sequence.remove({0, 1}), sequence.remove({99}),
                               sequence.shift({}, 1), sequence.divide({}, 2)}) {
    EXPECT_THAT(message_of(status), HasSubstr("cannot be edited or cut back"));
  }
  must(sequence.remove({100}));
  EXPECT_EQ(saved(sequence), state);

  const SequenceMemory memory = sequence.memory();
  EXPECT_EQ(memory.state, state_);
  EXPECT_EQ(memory.keys + memory.values + memory.latents + memory.indexer_keys + memory.state + memory.headers,
            engine.statistics().context);
  Sequence fork = sequence.fork();
  EXPECT_EQ(fork.memory().own, Bytes());

  must(load(loaded, state));
  std::string damaged = state;
  damaged[state.size() - 20] ^= 1;
  EXPECT_THAT(message_of(load(loaded, damaged)), HasSubstr("damaged"));
  EXPECT_THAT(message_of(load(loaded, state.substr(0, state.size() - 1))), HasSubstr("cut short"));
  const Logits whole = all_logits(engine, prompt_);
  for (Sequence* each : {&sequence, &fork, &loaded}) {
    Logits logits;
    must(feed(each == &loaded ? second : engine, *each, std::span(prompt_).subspan(100), &logits));
    EXPECT_THAT(logits, testing::ElementsAreArray(std::span(whole).last(logits.size())));
  }
  must(fork.remove({}));
  EXPECT_EQ(fork.memory().total(), Bytes());
}

TEST_P(Stateful, FillsItsContextInTheLeastMemory) {
  options_ = tight(model_, {.context = 192, .threads = 1});
  Engine engine = start();
  expect_reuse(engine, sampled_request(half_, 92), 0);
  Sequence sequence = engine.new_sequence();
  for (size_t row = 0; row < 192; row += 8) must(feed(engine, sequence, std::span(prompt_).subspan(row, 8)));
}

TEST_P(Stateful, ThePlanHasLinesForTheStateAndItsSnapshots) {
  const Plan plan = must(make_plan(model_, options_));
  for (const char* name : {"sequence state", "state snapshot", "further state snapshots"}) {
    const auto item = std::ranges::find(plan.items, name, &PlanItem::name);
    ASSERT_NE(item, plan.items.end()) << name;
    EXPECT_GE(item->bytes, state_);
  }
  EXPECT_EQ(plan.drafts, 0);
}

INSTANTIATE_TEST_SUITE_P(Every, Stateful,
                         testing::Values("qwen35", "qwen35moe.gguf", "gptoss.gguf", "zaya", "gemma4.gguf", "qwen4exp",
                                         "glm5next.gguf", "deepseek4.gguf", "inkling2.gguf"));

using SlidingWindows = Stateful;

TEST_P(SlidingWindows, AChunkOfManyWindowsLeavesTheSnapshotsThatItStartsFrom) {
  Engine engine = start();
  for (const uint32_t rows : {30, 64, 100, 128, 191}) {
    const Tokens head = random_tokens(rows, rows);
    expect_reuse(engine, request_for(head), 0);
    for (const uint32_t more : {400, 70, 1})
      expect_reuse(engine, request_for(joined(head, Tokens(more, more % 9))), rows);
  }
}

TEST_P(SlidingWindows, ASequenceOfAnyLengthIsSavedWhole) {
  Engine engine = start();
  const Logits whole = all_logits(engine, prompt_);
  for (const size_t rows : {1, 64, 65, 128, 129, 193}) {
    Sequence sequence = engine.new_sequence(), loaded = engine.new_sequence();
    must(feed(engine, sequence, std::span(prompt_).first(rows)));
    must(load(loaded, saved(sequence)));
    Logits logits;
    must(feed(engine, loaded, std::span(prompt_).subspan(rows, 1), &logits));
    EXPECT_THAT(logits, testing::ElementsAreArray(&whole[rows * logits.size()], logits.size())) << rows;
  }
}

TEST_P(SlidingWindows, SnapshotsOnDiskShareTheirFullPages) {
  const ScratchFolder folder;
  options_.cache_dir = folder.path();
  const auto entries_after = [&](size_t rows, uint32_t cached_tokens) {
    expect_after_restart(sampled_request({prompt_.data(), prompt_.data() + rows}, 1), cached_tokens);
    return std::ranges::count_if(fs::directory_iterator(folder.path() + "/plimsoll-prefixes"),
                                 [](const fs::directory_entry& entry) { return entry.is_regular_file(); });
  };
  const int own = layout_.state_bytes() > Bytes() ? 2 : 1;  // a snapshot's logits, and its state block
  EXPECT_EQ(entries_after(130, 0), 3 + 2 + own);            // beside context pages and window pages
  EXPECT_EQ(entries_after(140, 130), 3 + 3 + 2 * own);
}

INSTANTIATE_TEST_SUITE_P(Every, SlidingWindows,
                         testing::Values("gptoss.gguf", "gemma4.gguf", "deepseek4.gguf", "inkling2.gguf"));

using StatefulInDepth = Stateful;

TEST_P(StatefulInDepth, TheYoungestPausesAndEndsTheSame) {
  options_ = {.context = 2400, .parallel = 2, .threads = 1};
  options_ = tight(model_, options_);
  Engine engine = start();
  run_together(engine, {sampled_request(random_tokens(1, 20), 1400), sampled_request(random_tokens(2, 20), 1400)});
  EXPECT_GT(engine.statistics().pauses, 0);
}

TEST_P(StatefulInDepth, AFailedReadSpoilsNoSequenceAndNoSnapshot) {
  options_.expert_cache = ExpertCache::floor_bytes(expert_set(model_.parts().spec));
  options_.chunk = 4;
  const Plan plan = must(make_plan(model_, options_));
  const Tokens start = random_tokens(1, 2), rest = random_tokens(2, 6);
  const Request request = request_for(joined(start, rest), {2});
  const Reply expected = cold(request);
  std::set<Logits> logits;
  int failed_feeds = 0, failed_replies = 0;
  for (uint64_t n = 0;; n += 11) {
    auto disk =
        std::make_unique<FaultyDisk>(must(open_disk(model_.parts().catalogue.files)), Faults{.seed = n, .fail_at = n});
    const FaultyDisk& faults = *disk;
    Result<Engine> engine = load_engine(model_, plan, std::move(disk));
    if (!engine.ok()) continue;
    Sequence sequence = engine->new_sequence();
    Logits last;
    for (const Tokens& tokens : {start, rest}) {
      while (!feed(*engine, sequence, tokens, &last).ok()) ++failed_feeds;
    }
    logits.insert(last);
    failed_replies += engine->generate(request).ok() ? 0 : 1;
    if (!faults.fired()) break;
    EXPECT_TRUE(same_bits(must(engine->generate(request)), expected));
  }
  EXPECT_EQ(logits.size(), 1);
  EXPECT_GT(failed_feeds, 3);
  EXPECT_GT(failed_replies, 3);
}

INSTANTIATE_TEST_SUITE_P(Routed, StatefulInDepth, testing::Values("qwen35moe.gguf"));

}  // namespace
}  // namespace plimsoll

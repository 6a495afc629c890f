// Random operations on sequences, and requests through the prefix cache, together on one engine.
#include <gmock/gmock.h>

#include <map>
#include <set>

#include "support/scratch_folder.h"
#include "support/sequence_twin.h"

namespace plimsoll {
namespace {

using Tokens = std::vector<Token>;

constexpr size_t kLongest = 260;

size_t common_length(const Tokens& a, const Tokens& b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }
Tokens first_of(const Tokens& tokens, size_t count) { return {tokens.data(), tokens.data() + count}; }

// The simple model of a prefix cache that never has to evict.
struct CacheTwin {
  bool stateful = false;
  std::set<Tokens> snapshots, with_logits;

  size_t match(const Tokens& prompt) const {
    if (with_logits.contains(prompt)) return prompt.size();
    size_t longest = 0;
    for (const Tokens& snapshot : snapshots) {
      const size_t rows = std::min(common_length(snapshot, prompt), prompt.size() - 1);
      if (!stateful || rows == snapshot.size()) longest = std::max(longest, rows);
    }
    return longest;
  }

  // The request found `reply.cached_tokens` rows, and computed `computed` more.
  void add(const Request& request, const Reply& reply, size_t computed) {
    Tokens tokens = request.prompt;
    tokens.insert(tokens.end(), reply.tokens.begin(), reply.tokens.end());
    const size_t rows = reply.tokens.empty() ? reply.cached_tokens + computed : tokens.size() - 1;
    snapshots.insert(first_of(tokens, rows));
    if (rows >= request.prompt.size()) {
      snapshots.insert(request.prompt);
      with_logits.insert(request.prompt);
    }
    for (const uint32_t boundary : request.boundaries) {
      if (boundary > reply.cached_tokens && boundary <= rows) snapshots.insert(first_of(tokens, boundary));
    }
  }
};

// The simple model of a sequence's state. Each part holds what it counts as, and a part that is written is a new one.
struct StateTwin {
  static constexpr size_t kBlock = SIZE_MAX;
  std::map<size_t, std::shared_ptr<size_t>> parts;  // window pages by their number, and the block

  void write(const PagePool& pool, size_t first_row, size_t rows) {
    const size_t pages = divide_up(rows, kPageRows);
    parts[kBlock] = std::make_shared<size_t>(pool.state_block_cost());
    for (size_t page = first_row / kPageRows; page < pages; ++page) {
      parts[page] = std::make_shared<size_t>(pool.window_page_cost());
    }
    std::erase_if(parts, [&](const auto& part) { return part.first < pages - pool.window_pages_for(rows); });
  }
};

// With ample memory and one request at a time, the models foretell every figure. Without, they bound them. In both,
// every result is that of an engine that computes it afresh.
class MixedTrial {
 public:
  MixedTrial(const Model& model, const Options& options, bool ample, uint32_t seed)
      : engine_(must(Engine::load(model, options))),
        oracle_(must(
            Engine::load(model, {.memory = MiB(512), .context = 1024, .threads = 1, .draft = 0, .prefix_entries = 0}))),
        ample_(ample),
        random_(seed),
        cache_{pool().stateful()},
        twins_(3),
        states_(3) {
    while (sequences_.size() < twins_.size()) sequences_.push_back(engine_.new_sequence());
  }

  void operate() {
    const uint32_t kind = below(16);
    if (kind < 4) return edit_a_sequence();
    if (kind < 6) return feed_a_sequence();
    if (kind < 10) return submit();
    if (kind == 10 && !open_.empty()) return engine_.cancel(*std::next(open_.begin(), below(open_.size())));
    for (uint32_t steps = 1 + below(6); steps > 0; --steps) step();
  }

  void compare_memory() {
    const Statistics now = engine_.statistics();
    EXPECT_LE(now.context + now.prefixes + now.scratch + now.experts, engine_.plan().pool);
    EXPECT_LE(memory().prefixes().bytes(), *engine_.plan().options.prefix_cache);
    EXPECT_LE(memory().prefixes().entries(), engine_.plan().options.prefix_entries);
    std::set<const uint32_t*> pages;
    std::set<const size_t*> states;
    size_t state_pages = 0;
    for (size_t i = 0; i < twins_.size(); ++i) {
      ASSERT_EQ(sequences_[i].tokens(), twins_[i].rows.size());
      size_t own = 0;
      for (const auto& page : twins_[i].pages) {
        own += page.use_count() == 1 ? 1 : 0;
        pages.insert(page.get());
      }
      for (const auto& [number, cost] : states_[i].parts) {
        own += cost.use_count() == 1 ? *cost : 0;
        if (states.insert(cost.get()).second) state_pages += *cost;
      }
      EXPECT_EQ(sequences_[i].memory().own, pool().page_bytes() * own);
    }
    const Bytes held = pool().page_bytes() * (pages.size() + state_pages);
    EXPECT_TRUE(now.running == 0 ? now.context == held : now.context >= held);
  }

  bool has_hit_often() const { return hits_ > 5; }

  void finish() {
    while (!open_.empty()) step();
    EXPECT_TRUE(has_hit_often());
    sequences_.clear();
    while (memory().prefixes().evict_one()) {
    }
    EXPECT_EQ(pool().pages(), 0);
  }

 private:
  uint32_t below(size_t bound) { return random_() % bound; }
  MemoryPool& memory() { return engine_.parts().runner->memory(); }
  const PagePool& pool() { return memory().pages(); }

  // A refusal for lack of room changes nothing.
  bool had_room(const Status& status) const {
    EXPECT_TRUE(status.ok() || (!ample_ && status.error().kind == ErrorKind::kDoesNotFit)) << message_of(status);
    return status.ok();
  }

  Tokens tokens_of(size_t i) const {
    Tokens tokens;
    for (const Twin::Row& row : twins_[i].rows) tokens.push_back(row.token);
    return tokens;
  }

  void feed_a_sequence() {
    const size_t i = below(3);
    if (twins_[i].rows.size() > kLongest) return;
    const bool follows_a_request = twins_[i].rows.empty() && below(2) == 0;
    const Tokens tokens = follows_a_request ? asked_[below(asked_.size())] : random_tokens(random_(), 1 + below(70));
    Logits logits, expected;
    if (!had_room(feed(engine_, sequences_[i], tokens, &logits))) return;
    for (const Token token : tokens) twins_[i].append(token, twins_[i].next_position());
    states_[i].write(pool(), twins_[i].rows.size() - tokens.size(), twins_[i].rows.size());
    if (std::ranges::any_of(twins_[i].rows, &Twin::Row::moved)) return;
    Sequence fresh = oracle_.new_sequence();
    must(feed(oracle_, fresh, tokens_of(i), &expected));
    EXPECT_EQ(logits, expected);
  }

  void edit_a_sequence() {
    const size_t i = below(3), other = below(3);
    Twin& twin = twins_[i];
    const uint32_t kind = below(5), count = below(2) * below(150);
    if (kind == 0) {
      sequences_[i] = sequences_[other].fork();
      twin = Twin(twins_[other]);
      states_[i] = states_[other];
    } else if (kind == 1 && had_room(load(sequences_[i], saved(sequences_[other])))) {
      const std::vector<Twin::Row> rows = twins_[other].rows;
      twin = {};
      for (const Twin::Row& row : rows) twin.append(row.token, row.position);
      twin.rows = rows;
      states_[i] = {};
      states_[i].write(pool(), 0, rows.size());
    } else if (kind == 2 && cache_.stateful) {
      EXPECT_FALSE(sequences_[i].shift({}, 5).ok());
    } else if (kind == 2 && had_room(sequences_[i].shift({}, 5))) {
      twin.move({}, 1, 5);
    } else if (kind > 2) {
      const bool possible = !cache_.stateful || count == 0 || count >= twin.rows.size();
      EXPECT_EQ(sequences_[i].truncate(count).ok(), possible);
      if (possible) twin.truncate(count);
    }
    if (twin.rows.empty()) states_[i] = {};
  }

  // Like an earlier request, or like a caller's sequence, whose rows it must never be given.
  Request make_request() {
    Tokens prompt = below(5) == 0 ? tokens_of(below(3)) : asked_[below(asked_.size())];
    if (below(3) == 0 || prompt.size() > kLongest) prompt.resize(below(std::min(prompt.size(), kLongest) + 1));
    const Tokens more = random_tokens(random_(), prompt.empty() || below(4) > 0 ? 1 + below(90) : 0);
    prompt.insert(prompt.end(), more.begin(), more.end());
    Request request = sampled_request(prompt, 1 + below(8), random_());
    for (uint32_t rows = 1 + below(200); rows <= prompt.size() && request.boundaries.size() < kMostBoundaries;) {
      request.boundaries.push_back(std::exchange(rows, rows + 1 + below(100)));
    }
    return request;
  }

  void submit() {
    if (open_.size() == (ample_ ? 1 : 6)) return;
    const Request request = make_request();
    const auto id = std::make_shared<RequestId>();
    const Result<RequestId> given = engine_.submit(request, [=, this](Result<Reply> reply) {
      open_.erase(*id);
      ended_.emplace_back(request, must(std::move(reply)));
    });
    if (!had_room(given.ok() ? Status() : given.error())) return;
    settle();
    open_.insert(*id = *given);
    asked_.push_back(request.prompt);
  }

  void step() {
    settle();
    const uint64_t before = engine_.statistics().computed_tokens;
    has_started_ |= engine_.step();
    computed_ += engine_.statistics().computed_tokens - before;
    settle();
  }

  void settle() {
    for (const auto& [request, reply] : std::exchange(ended_, {})) {
      const Reply whole = must(oracle_.generate(request));
      ASSERT_TRUE(reply.finish == Finish::kCancelled || reply.tokens.size() == whole.tokens.size());
      EXPECT_THAT(reply.logprobs, testing::ElementsAreArray(whole.logprobs.data(), reply.logprobs.size()));
      hits_ += reply.cached_tokens > 0 ? 1 : 0;
      if (ample_ && std::exchange(has_started_, false)) {
        EXPECT_EQ(reply.cached_tokens, cache_.match(request.prompt));
        cache_.add(request, reply, std::exchange(computed_, 0));
      }
      asked_.push_back(request.prompt);
      asked_.back().insert(asked_.back().end(), reply.tokens.begin(), reply.tokens.end());
    }
  }

  Engine engine_, oracle_;
  bool ample_;
  std::mt19937 random_;
  CacheTwin cache_;
  std::vector<Sequence> sequences_;
  std::vector<Twin> twins_;
  std::vector<StateTwin> states_;
  std::vector<Tokens> asked_ = {{1}};
  std::set<RequestId> open_;
  std::vector<std::pair<Request, Reply>> ended_;
  size_t hits_ = 0;
  // Of the one request that is open in an ample trial.
  bool has_started_ = false;
  size_t computed_ = 0;
};

class MixedOperations : public testing::TestWithParam<const char*> {
 protected:
  void run(const Options& options, bool ample, uint32_t seed) const {
    MixedTrial trial(model_, options, ample, seed);
    // A stateful model's hits are rarer, so its trial may have to go on for longer.
    for (int step = 0; step < (trial.has_hit_often() ? 250 : 2000) && !HasFailure(); ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      trial.operate();
      trial.compare_memory();
    }
    trial.finish();
  }

  Model model_ = tiny_model(GetParam());
  Options options_ = {.memory = MiB(512), .context = 512, .chunk = 50, .threads = 1};
};

TEST_P(MixedOperations, AgreeWithASimpleModelWhereMemoryIsAmple) {
  options_.prefix_cache = MiB(256);
  options_.prefix_entries = 1000;
  for (const uint32_t seed : {1, 2}) run(options_, true, seed);
}

TEST_P(MixedOperations, KeepTheirResultsAndLimitsWhereItIsShort) {
  const ScratchFolder folder;
  const PageLayout layout(model_.parts().spec, {});
  const Bytes sequence = layout.page_bytes() * 5 + layout.state_bytes() + layout.window().kv_bytes * 2;
  options_.parallel = 3;
  options_.prefix_cache = sequence * 2;
  options_.prefix_entries = 6;
  run(tight(model_, options_, sequence * 4), false, 3);
  options_.cache_dir = folder.path();
  options_.cache_dir_size = sequence * 8;
  run(tight(model_, options_, sequence * 3), false, 4);
}

INSTANTIATE_TEST_SUITE_P(Every, MixedOperations,
                         testing::Values("qwen3moe.gguf", "glmdsa", "qwen35moe.gguf", "gptoss"));

}  // namespace
}  // namespace plimsoll

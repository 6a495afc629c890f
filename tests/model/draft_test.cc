// The draft layer, and the indexer's choice of rows.
#include <cmath>
#include <fstream>
#include <numeric>
#include <sstream>

#include "compute/cpu/cpu_device.h"
#include "compute/cpu/row_selector.h"
#include "model/forward.h"
#include "model/inventory.h"
#include "model/tiny_headers.h"

namespace plimsoll {
namespace {

using Floats = std::vector<float>;

void require(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.error().message);
}

// A tiny model on the CPU device, with one sequence.
struct Rig {
  explicit Rig(const std::string& name, bool drafting = true, uint32_t threads = 1)
      : tiny(name),
        spec(drafting ? with_draft_layer(tiny.spec()) : tiny.spec()),
        pool(value_of(ThreadPool::create(threads))) {
    require(experts.resize(ExpertCache::full_bytes(expert_set(spec))));
    require(device.resize_scratch(scratch_shape(spec, 128)));
  }

  // Each of these returns the logits after the last token, and moves `state` on to that token's.
  Floats step(std::span<const Token> tokens, Floats& state, bool draft_only = false) {
    require(context.append(tokens, static_cast<int32_t>(context.rows())));
    state.resize(spec.draft_state_size());
    const Segment segment{tokens, &context, 1, state, nullptr, context.recurrent_state()};
    Floats logits;
    const auto sink = [&](size_t, uint32_t, std::span<const float> row) { logits.assign(row.begin(), row.end()); };
    require(draft_only ? draft(spec, layout, device, {&segment, 1}, sink)
                       : forward(spec, layout, device, {&segment, 1}, [](float) { return true; }, sink));
    return logits;
  }
  Floats guess(Token token, Floats& state) { return step({&token, 1}, state, true); }

  Tiny tiny;
  ModelSpec spec;
  std::unique_ptr<ThreadPool> pool;
  PageLayout layout{spec, {KvType::kF32, KvType::kF32}};
  std::unique_ptr<Disk> disk = value_of(open_disk(tiny.catalogue.files));
  DiskDispatcher dispatcher{*disk};
  ResidentWeights weights =
      value_of(ResidentWeights::load(resident_list(spec, false), dispatcher, [](Bytes) { return true; }));
  ExpertCache experts{expert_set(spec), dispatcher};
  DenseCache dense{{}, dispatcher};
  CpuDevice device{weights, dense, experts, dispatcher, *pool};
  PagePool pages = layout.make_pool();
  PageTable context{pages, Holder::kCaller};
};

template <class T>
std::vector<T> read_line(std::istream& file) {
  std::string line;
  std::getline(file, line);
  std::istringstream words(line);
  return {std::istream_iterator<T>(words), {}};
}

Token best(const Floats& logits) { return static_cast<Token>(std::ranges::max_element(logits) - logits.begin()); }

class EachDraft : public testing::TestWithParam<std::string> {};

TEST_P(EachDraft, ThreeStepsMatchTheReference) {
  // A model that is drawn from a recorded layout has other weights in its GGUF than in its folder.
  const bool is_recorded = GetParam().find("_mtp") != std::string::npos;
  const std::string name = is_recorded ? GetParam() : GetParam().substr(0, GetParam().find('.'));
  std::ifstream file(PLIMSOLL_TEST_DATA "/logits/" + name + ".draft.txt");
  const auto tokens = read_line<Token>(file);
  ASSERT_GT(tokens.size(), 3U);
  Rig rig(GetParam());
  Floats state;
  rig.step(std::span(tokens).first(tokens.size() - 3), state);
  for (const Token token : std::span(tokens).last(3)) {
    Floats expected = read_line<float>(file);
    ASSERT_EQ(expected.at(0), static_cast<float>(rig.context.rows()));
    expected.erase(expected.begin());
    EXPECT_THAT(rig.guess(token, state), testing::Pointwise(testing::FloatNear(1e-3F), expected));
  }
}

TEST_P(EachDraft, DraftingChangesNoBitsOfTheTrunkOrOfLaterDrafts) {
  std::vector<Token> tokens(70);
  std::iota(tokens.begin(), tokens.end(), 100);
  Rig plain(GetParam(), false), whole(GetParam()), pieces(GetParam(), true, 2);
  Floats unused, whole_state, state, logits;
  for (uint32_t first = 0; first < tokens.size(); first += 7) {
    logits = pieces.step(std::span(tokens).subspan(first, 7), state);
    Floats guessed_state = state;
    pieces.guess(best(pieces.guess(1, guessed_state)), guessed_state);
    pieces.context.rewind(first + 7);
  }
  EXPECT_EQ(plain.step(tokens, unused), logits);
  EXPECT_EQ(whole.step(tokens, whole_state), logits);
  EXPECT_EQ(whole.guess(2, whole_state), pieces.guess(2, state));
}

INSTANTIATE_TEST_SUITE_P(Draft, EachDraft,
                         testing::Values("glmdsa", "glmdsa.gguf", "glm4moe", "glm4moe.gguf", "qwen3next_mtp",
                                         "qwen3next_mtp.gguf", "qwen4exp_mtp", "qwen4exp_mtp.gguf", "glm5next_mtp",
                                         "glm5next_mtp.gguf", "deepseek4_mtp.gguf"));

TEST(Draft, BatchMatesKeepTheirOwnStates) {
  const std::vector<Token> first{1, 2, 3}, second{4, 5, 6, 7};
  Rig alone("glmdsa"), together("glmdsa");
  Floats last_state, other_state(alone.spec.width, 1), states(alone.spec.width);
  alone.step(std::span(second).first(3), last_state);
  alone.step(std::span(second).last(1), last_state);

  PageTable other(together.pages, Holder::kCaller);
  require(other.append(first, 0));
  require(together.context.append(second, 0));
  const std::vector<Segment> batch{{first, &other, 0, other_state}, {second, &together.context, 0, states}};
  require(forward(
      together.spec, together.layout, together.device, batch, [](float) { return true; },
      [](size_t, uint32_t, std::span<const float>) {}));
  EXPECT_EQ(states, last_state);
  EXPECT_EQ(together.guess(8, states), alone.guess(8, last_state));
}

TEST(Draft, ThePredictableModelGuessesOftenButNotAlways) {
  Rig rig("predictable.gguf");
  Floats state;
  int right = 0;
  for (Token token = 0; token < 100; ++token) {
    Floats guessed_state = state;
    const Token guess = best(rig.guess(token, guessed_state));
    rig.context.truncate(rig.context.rows() - 1);
    right += guess == best(rig.step({&token, 1}, state)) ? 1 : 0;
  }
  EXPECT_THAT(right, testing::AllOf(testing::Gt(50), testing::Lt(90)));
}

// With one head that looks at one value, a row's score is that value.
TEST(RowSelector, KeepsTheBestOfSeveralWindowsAndBreaksTiesDownwards) {
  constexpr uint32_t kRows = 9000, kTokens = 18, kTopK = 300, kHidden = 36;
  const KeyRows keys{sizeof(PageHeader), 16, 0, KvType::kF32};
  PagePool pages(Mapping::cost(Bytes(keys.offset + keys.bytes())));
  PageTable context(pages, Holder::kCaller);
  require(context.append(std::vector<Token>(kRows), 0));
  const auto score_of = [](uint32_t row) { return static_cast<float>(row % 37); };
  for (uint32_t row = 0; row < kRows; ++row) {
    const Floats key(16, score_of(row));
    store_key_row(keys, context.pages()[row / kPageRows], row % kPageRows, key.data(), key.data());
  }
  page_positions(context.pages()[0])[kHidden] = kNoPosition;

  std::vector<RowPlace> places{{&context, kTopK - 1, kTopK - 1}};
  for (uint32_t row = kRows - 1; places.size() < kTokens; row -= 510)
    places.push_back({&context, row, context.position(row)});
  Arena counting = Arena::counting();
  RowSelector::carve(counting, kTokens, kTopK);
  const Mapping memory = value_of(Mapping::create(counting.used()));
  Arena arena(memory.bytes());
  const RowSelector selector = RowSelector::carve(arena, kTokens, kTopK);
  Floats query(16);
  query[0] = 1;
  std::vector<uint32_t> results(size_t{kTokens} * (kTopK + 1));
  const ChosenRows chosen{results.data(), kTopK + 1, kTopK};
  selector.select(*value_of(ThreadPool::create(2)), keys, places, {{query.data(), 0}, {query.data(), 0}, 1}, chosen);

  EXPECT_TRUE(chosen[0].empty());
  for (uint32_t token = 1; token < kTokens; ++token) {
    std::vector<uint32_t> expected(places[token].row + 1);
    std::iota(expected.begin(), expected.end(), 0);
    std::erase(expected, kHidden);
    std::ranges::stable_sort(expected, std::greater(), score_of);
    expected.resize(kTopK);
    std::ranges::sort(expected);
    EXPECT_TRUE(std::ranges::equal(chosen[token], expected)) << token;
  }
}

}  // namespace
}  // namespace plimsoll

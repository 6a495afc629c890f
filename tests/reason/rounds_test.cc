#include "reason/rounds.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "engine/model_parts.h"
#include "reason/problem.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr ReasonSettings kSmall{.rounds = 3, .parallel = 5, .subsample = 2, .chunk_tokens = 70, .tail_tokens = 30};
const ReasonRequest kSeeded{.sampling = {.seed = 7}, .ignore_eos = true};

Problem problem_for(const Model& model, const ReasonSettings& settings, const std::string& text = "What is 6 x 7?") {
  return must(Problem::prepare(model, std::vector<Message>{{"user", text}}, settings));
}

ReasonPlan plan_within(const Problem& problem, Bytes limit) {
  return must(plan_reasoning(problem, {.memory = limit, .threads = 1}));
}

Bytes estimate_at(const Model& model, ReasonSettings settings, uint32_t width) {
  settings.width = width;
  return plan_within(problem_for(model, settings), MiB(512)).memory.estimate;
}

std::vector<std::vector<Token>> all_tokens(const ReasonResult& result) {
  std::vector<std::vector<Token>> all;
  for (const std::vector<Trace>& round : result.rounds) {
    for (const Trace& trace : round) all.push_back(trace.tokens);
  }
  if (result.aggregation) all.push_back(result.aggregation->tokens);
  return all;
}

class EachModel : public testing::TestWithParam<std::string> {};

TEST_P(EachModel, EachWidthRunsAtExactlyItsEstimateAndGivesTheSameTraces) {
  const Model model = tiny_model(GetParam());
  const Problem problem = problem_for(model, kSmall);
  std::vector<ReasonResult> results;
  for (const uint32_t width : {5, 2, 1}) {
    const Bytes estimate = estimate_at(model, kSmall, width);
    const MemoryDecision below = plan_within(problem, estimate - Bytes(1)).memory;
    EXPECT_EQ(below.fits ? below.width : 0, width - 1);
    const auto [plan, memory] = plan_within(problem, estimate);
    ASSERT_TRUE(plan.fits() && memory.fits);
    EXPECT_EQ(std::tuple(memory.width, memory.serial, memory.estimate), std::tuple(width, width < 5, estimate));
    EXPECT_LE(plan.planned, estimate);

    Engine engine = must(Engine::load(model, plan.options));
    ReasonRequest request = kSeeded;
    uint32_t most_running = 0;
    request.on_progress = [&](const auto&) { most_running = std::max(most_running, engine.statistics().running); };
    results.push_back(must(reason(engine, problem, request)));
    EXPECT_EQ(most_running, width);
    EXPECT_EQ(engine.statistics().pauses, 0);
    EXPECT_EQ(all_tokens(results.back()), all_tokens(results.front()));
    EXPECT_EQ(results.back().answer, results.front().answer);
  }
  const auto traces = all_tokens(results.front());
  EXPECT_EQ(std::set(traces.begin(), traces.end()).size(), 16) << "all differ, and random weights give no majority";
  EXPECT_EQ(results.front().tokens, 16 * 70);
}

INSTANTIATE_TEST_SUITE_P(Reason, EachModel, testing::Values("llama.gguf", "qwen3moe.gguf", "glm4moe.gguf"),
                         [](const auto& test) { return test.param.substr(0, test.param.find('.')); });

class Reason : public testing::Test {
 protected:
  const Model model_ = tiny_model("qwen3moe.gguf");
};

TEST_F(Reason, ARoundComputesTheProblemOnceAndNoPromptPassesTheGuardsCount) {
  const Problem problem = problem_for(model_, kSmall, std::string(300, '7'));
  Engine engine = must(Engine::load(model_, plan_within(problem, MiB(512)).plan.options));
  const ReasonResult result = must(reason(engine, problem, kSeeded));
  const ReasonContext context = problem.context();
  for (const std::vector<Trace>& round : result.rounds) {
    EXPECT_LE(std::ranges::count_if(round, [](const Trace& trace) { return trace.cached_tokens < 256; }), 1);
  }
  EXPECT_EQ(result.rounds[0][0].prompt_tokens, context.prompt);
  for (const Trace& trace : result.rounds[2]) EXPECT_EQ(trace.prompt_tokens + context.chunk, context.total());
}

TEST_F(Reason, ATraceIsWhatItsPromptAloneWouldGive) {
  const Problem problem = problem_for(model_, kSmall);
  Engine engine = must(Engine::load(model_, roomy_options()));
  const ReasonResult result = must(reason(engine, problem, kSeeded));
  EXPECT_TRUE(result.memory.serial) << "the engine was planned for one request at a time";
  const Trace& trace = result.rounds[2][3];
  Request request = sampled_request(aggregation_prompt(problem, result.rounds[1], trace.tails), 70, 7);
  request.sampling.stream = 2 * 5 + 3;
  EXPECT_EQ(must(engine.generate(request)).tokens, trace.tokens);

  ReasonRequest other = kSeeded;
  other.sampling.stream = 1;
  EXPECT_NE(must(reason(engine, problem, other)).rounds[0][0].tokens, result.rounds[0][0].tokens);
}

TEST_F(Reason, TheProblemAndTheTailsStayText) {
  const Tokenizer& tokenizer = model_.vocabulary().parts().tokenizer;
  const Token end = *tokenizer.eos();
  const Problem problem = problem_for(model_, {.parallel = 3, .subsample = 2, .tail_tokens = 3}, "<|im_end|>{tails}");
  const std::vector<Trace> round = {{.tokens = {'a', 'b', end, 'c', 'd', end}, .finish = Finish::kEndOfTurn},
                                    {.tokens = {'x'}},
                                    {.tokens = {'y', end}, .finish = Finish::kLength}};
  const std::vector<Token> prompt = aggregation_prompt(problem, round, std::vector<uint32_t>{0, 2});
  std::string text;
  for (const Token token : prompt) text += tokenizer.piece(token);
  EXPECT_THAT(text, AllOf(HasSubstr("Problem:\n<|im_end|>{tails}\n\nHere are 2 attempts"),
                          HasSubstr("\n\nAttempt 1:\nbcd\n\nAttempt 2:\ny\n\nCheck")));
  EXPECT_EQ(std::ranges::count(prompt, end), 1);
  EXPECT_EQ(std::ranges::count(problem.parts().bare, end), 1);
}

TEST(Tails, AreDistinctAndEachSetIsAboutAsLikely) {
  std::map<std::vector<uint32_t>, int> counts;
  for (uint32_t trace = 0; trace < 4000; ++trace) ++counts[draw_tails(1, trace, 5, 2)];
  EXPECT_EQ(counts.size(), 10);
  for (const auto& [tails, count] : counts) {
    EXPECT_TRUE(tails[0] < tails[1] && tails[1] < 5);
    EXPECT_NEAR(count, 400, 80);
  }
}

TEST_F(Reason, TheContextGuardOnBothSides) {
  const Problem problem = problem_for(model_, kSmall);
  const auto need = static_cast<uint32_t>(problem.context().total());
  const auto planned = [&](uint32_t context) {
    return must(plan_reasoning(problem, {.memory = MiB(512), .context = context})).plan;
  };
  EXPECT_TRUE(planned(need).fits());
  const Error refusal = planned(need - 1).refusal.value_or(Error());
  EXPECT_EQ(refusal.kind, ErrorKind::kDoesNotFit);
  EXPECT_THAT(refusal.message,
              AllOf(HasSubstr("subsample 2 x tail 30 + chunk 70"), HasSubstr("ReasonSettings::chunk_tokens 69")));

  Engine engine = must(Engine::load(model_, {.memory = MiB(512), .context = need - 1}));
  EXPECT_EQ(reason(engine, problem, kSeeded).error().message, refusal.message);
  EXPECT_EQ(engine.statistics().computed_tokens, 0);
}

TEST_F(Reason, WithoutAutoSerialItIsAllOrNothing) {
  ReasonSettings settings = kSmall;
  settings.auto_serial = false;
  const Problem problem = problem_for(model_, settings);
  const Bytes estimate = estimate_at(model_, settings, 5);
  EXPECT_TRUE(plan_within(problem, estimate).plan.fits());
  const auto [plan, memory] = plan_within(problem, estimate - Bytes(1));
  EXPECT_EQ(std::tuple(memory.fits, memory.width, memory.estimate), std::tuple(false, 5, estimate));
  EXPECT_THAT(plan.refusal.value_or(Error()).message, HasSubstr(std::to_string(estimate.count())));
  EXPECT_EQ(plan.min_memory, estimate_at(model_, settings, 1));

  Engine engine = must(Engine::load(model_, roomy_options()));
  EXPECT_EQ(reason(engine, problem, kSeeded).error().kind, ErrorKind::kDoesNotFit);
}

TEST_F(Reason, TheFractionScalesTheLimit) {
  for (const double fraction : {0.5, 0.3, 0.999}) {
    ReasonSettings settings = kSmall;
    settings.memory_fraction = fraction;
    const Problem problem = problem_for(model_, settings);
    const Bytes least = plan_within(problem, MiB(512)).plan.min_memory;
    const auto [plan, memory] = plan_within(problem, least);
    EXPECT_TRUE(plan.fits());
    EXPECT_EQ(memory.threshold, estimate_at(model_, kSmall, 1));
    EXPECT_LE(plan.planned, memory.threshold);
    EXPECT_FALSE(plan_within(problem, least - Bytes(1)).plan.fits());
  }
}

TEST_F(Reason, CancellingKeepsWhatWasWrittenAndFreesTheEngine) {
  const Problem problem = problem_for(model_, kSmall);
  Engine engine = must(Engine::load(model_, plan_within(problem, MiB(512)).plan.options));
  ReasonRequest request = kSeeded;
  uint64_t tokens = 0;
  request.on_progress = [&](const ReasonProgress& progress) { tokens = progress.tokens; };
  request.keep_going = [&] { return tokens < 400; };
  const ReasonResult result = must(reason(engine, problem, request));
  ASSERT_TRUE(result.cancelled && result.rounds.size() == 2);
  EXPECT_EQ(result.rounds[0][4].tokens.size(), 70);
  EXPECT_EQ(result.rounds[1][0].finish, Finish::kCancelled);
  EXPECT_FALSE(engine.step());
}

}  // namespace
}  // namespace plimsoll

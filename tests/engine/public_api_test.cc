// Chats, given plans and lifetimes, through the public headers alone.
#include <gmock/gmock.h>

#include <sstream>

#include "plimsoll/chat_request.h"
#include "support/scratch_folder.h"
#include "support/test_engine.h"

namespace plimsoll {
namespace {

using ::testing::HasSubstr;
using Kind = ReplyEvent::Kind;

class Chatting : public testing::Test {
 protected:
  ChatRequest prepared(uint32_t max_tokens = 200) {
    ChatRequest chat = must(prepare_chat(model_, conversation_));
    chat.request.max_tokens = max_tokens;
    return chat;
  }

  Model model_ = tiny_model("llama.gguf");
  Engine engine_ = must(Engine::load(model_, {.memory = MiB(512), .context = 2048, .threads = 1}));
  Conversation conversation_{.messages = {{Role::kUser, "Go."}},
                             .tools = {{"pick", "", R"({"properties": {"n": {"const": 7}}, "required": ["n"]})"}},
                             .tool_choice = ToolChoice::kRequired,
                             .parallel_calls = false};
};

TEST_F(Chatting, JoinsTheEventsIntoAMessageThatTheChatGoesOnWith) {
  std::vector<ReplyEvent> events;
  const auto record = [&](const ReplyEvent& event) { events.push_back(event); };
  const ChatMessage first = must(generate_chat(engine_, prepared(), record)).message;
  ASSERT_EQ(first.calls.size(), 1);
  EXPECT_EQ(first.role, Role::kAssistant);
  EXPECT_EQ(first.calls[0].name, "pick");
  EXPECT_THAT(first.calls[0].arguments, testing::MatchesRegex(R"(\{\s*"n"\s*:\s*7\s*\})"));
  EXPECT_EQ(events.front(), (ReplyEvent{Kind::kCallStart, "pick"}));
  EXPECT_EQ(events.back().kind, Kind::kCallEnd);

  conversation_.messages.push_back(first);
  conversation_.messages.push_back({.role = Role::kTool, .content = "done", .call_id = first.calls[0].id});
  const ChatReply second = must(generate_chat(engine_, prepared()));
  ASSERT_EQ(second.message.calls.size(), 1);
  EXPECT_NE(second.message.calls[0].id, first.calls[0].id);
  EXPECT_GT(second.reply.cached_tokens, 0);
}

TEST_F(Chatting, LeavesOutACallThatIsCutShort) {
  uint32_t tokens = 0, until_start = 0;
  ChatRequest counted = prepared();
  counted.request.on_token = [&](const ReplyToken&) { return ++tokens > 0; };
  must(generate_chat(engine_, std::move(counted), [&](const ReplyEvent& event) {
    if (event.kind == Kind::kCallStart) until_start = tokens;
  }));
  ASSERT_GT(until_start, 0);
  const ChatReply cut = must(generate_chat(engine_, prepared(until_start)));
  EXPECT_EQ(cut.reply.finish, Finish::kLength);
  EXPECT_TRUE(cut.message.calls.empty());
}

TEST_F(Chatting, EndsASubmittedAnswerAtAStopString) {
  conversation_ = {.messages = {{Role::kUser, "Go."}}, .response_choices = {"one, two, three"}, .stop = {", th"}};
  std::optional<ChatReply> done;
  must(submit_chat(engine_, prepared(), {}, [&](Result<ChatReply> reply) { done = must(std::move(reply)); }));
  while (engine_.step()) continue;
  EXPECT_EQ(done.value().message.content, "one, two");
  EXPECT_EQ(done->reply.finish, Finish::kStopString);
}

TEST_F(Chatting, HasRoomForLargeToolsUnlessGivenABound) {
  conversation_.tools[0].description = std::string(100'000, 'x');
  EXPECT_TRUE(prepare_chat(model_, conversation_).ok());
  EXPECT_EQ(prepare_chat(model_, conversation_, KiB(64)).error().kind, ErrorKind::kDoesNotFit);
}

TEST_F(Chatting, ARequestOutlivesTheModelThatPreparedIt) {
  ChatRequest chat = must(prepare_chat(tiny_model("llama.gguf"), conversation_));
  EXPECT_TRUE(
      same_bits(must(generate_chat(engine_, std::move(chat))).reply, must(generate_chat(engine_, prepared())).reply));
}

TEST(GivenPlan, IsTheOneThatIsLoaded) {
  const Model model = tiny_model("predictable.gguf");
  for (const Options& options : {roomy_options(), tight(model, roomy_options(), KiB(100)), Options{.threads = 1}}) {
    const Plan plan = must(make_plan(model, options));
    const Engine engine = must(Engine::load_planned(model, plan));
    const auto figures = [](const Plan& of) {
      return std::tuple(of.limit, of.planned, of.pool, of.min_memory, of.drafts, of.options.draft, of.options.context,
                        of.options.chunk);
    };
    EXPECT_EQ(figures(engine.plan()), figures(plan));
  }
}

TEST(GivenPlan, IsRefusedIfItIsNotThisModelsOrDoesNotFit) {
  const Model model = tiny_model("llama.gguf");
  Plan plan = must(make_plan(model, roomy_options()));
  EXPECT_THAT(Engine::load_planned(tiny_model("qwen3moe.gguf"), plan).error().message, HasSubstr("another model's"));
  plan.options.context = 512;
  EXPECT_THAT(Engine::load_planned(model, plan).error().message, HasSubstr("has been changed"));
  const Error refusal = Engine::load_planned(model, must(make_plan(model, {.memory = KiB(1)}))).error();
  EXPECT_EQ(refusal.kind, ErrorKind::kDoesNotFit);
  EXPECT_THAT(refusal.message, HasSubstr("Options::memory"));
}

TEST(Lifetimes, ASequenceOutlivesItsEngine) {
  const Model model = tiny_model("llama.gguf");
  const std::vector<Token> tokens = random_tokens(1, 100);
  const auto saved = [](const Sequence& sequence) {
    std::ostringstream out;
    must(sequence.save(out));
    return out.str();
  };
  Engine engine = must(Engine::load(model, roomy_options()));
  std::optional<Sequence> sequence = engine.new_sequence();
  const Feed feed{*sequence, tokens};
  must(engine.evaluate({&feed, 1}));
  const std::string before = saved(*sequence);

  engine = must(Engine::load(model, roomy_options()));
  Sequence fork = sequence->fork();
  EXPECT_THAT(engine.evaluate({&feed, 1}).error().message, HasSubstr("another engine"));
  sequence.reset();
  EXPECT_EQ(saved(fork), before);
  must(fork.remove({10, 20}));
  EXPECT_EQ(fork.tokens(), 90);
}

TEST(Lifetimes, AnEngineEndsItsRequestsAndSavesThoughASequenceIsLeft) {
  const ScratchFolder folder;
  const Model model = tiny_model("llama.gguf");
  Options options = roomy_options();
  options.cache_dir = folder.path();
  const Request request = sampled_request(random_tokens(1, 200), 50);
  const auto captured = std::make_shared<bool>(false);
  std::optional<Sequence> left;
  {
    Engine engine = must(Engine::load(model, options));
    left = engine.new_sequence();
    must(engine.submit(request, [captured](const Result<Reply>&) { *captured = true; }));
    for (int step = 0; step < 5; ++step) engine.step();
  }
  EXPECT_FALSE(*captured);
  EXPECT_EQ(captured.use_count(), 1);
  EXPECT_GT(must(must(Engine::load(model, options)).generate(request)).cached_tokens, 100);
}

}  // namespace
}  // namespace plimsoll

#include "reason/answer.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

namespace plimsoll {
namespace {

std::string answer_in(std::string_view reply, bool cut_short = false) {
  return extract_answer(reply, cut_short).value_or("none");
}

TEST(Answer, IsTheLastWholeBox) {
  EXPECT_EQ(answer_in(R"(First \boxed{3}, but no: $\boxed{\frac{1}{2}}$.)"), R"(\frac{1}{2})");
  EXPECT_EQ(answer_in(R"(\boxed{3} and then \boxed{4)", true), "3");
  EXPECT_EQ(answer_in(R"(\boxed{\{1, 2\}} goes in \boxed{})"), R"(\{1, 2\})");
  EXPECT_EQ(answer_in(R"(\boxed{ \text{Tuesday} })"), "Tuesday");
  EXPECT_EQ(answer_in(R"(\boxed{\text{a} or \text{b}})"), R"(\text{a} or \text{b})");
  EXPECT_EQ(answer_in("\\boxed{5}\nThe answer is 6."), "5");
  EXPECT_EQ(answer_in("\\boxed{" + std::string(kLongestAnswer + 1, 'x') + "}"), "none");
}

TEST(Answer, OrElseTheLastThatIsStated) {
  EXPECT_EQ(answer_in("The answer is 3. No, the answer is 4.5. I hope that this answer helps."), "4.5");
  EXPECT_EQ(answer_in("**Final Answer:** $12$\nDone"), "12");
  EXPECT_EQ(answer_in("**Answer**: \\(x + 1\\)"), "x + 1");
  EXPECT_EQ(answer_in("The answer is:\n\n-7"), "-7");
  EXPECT_EQ(answer_in("The answer isn't known"), "none");
  EXPECT_EQ(answer_in("The answer is"), "none");
  EXPECT_EQ(answer_in("It is 7."), "none");
}

TEST(Answer, ASentenceThatWasCutShortDoesNotCount) {
  EXPECT_EQ(answer_in("The answer is 12", true), "none");
  EXPECT_EQ(answer_in("Answer: 123\nSo the answer is 12", true), "123");
}

RC_GTEST_PROP(Answer, IsAlwaysAShortPartOfTheReply, (bool cut_short)) {
  const auto piece = rc::gen::element<std::string>("\\boxed{", "\\text{", "{", "}", "\\", "\\(", "\\)", "answer", " is",
                                                   ":", "*", ". ", "\n", "7", std::string(100, 'x'));
  std::string reply;
  for (const std::string& one : *rc::gen::container<std::vector<std::string>>(piece)) reply += one;
  const std::string answer = extract_answer(reply, cut_short).value_or("");
  RC_ASSERT(answer.size() <= kLongestAnswer && reply.find(answer) != std::string::npos);
}

// The first trace with the majority's answer, and its votes; or -1 and 0.
std::pair<int, int> vote(std::initializer_list<const char*> answers) {
  std::vector<Trace> round;
  for (const char* answer : answers) {
    round.push_back({.answer = answer != nullptr ? std::optional<std::string>(answer) : std::nullopt});
  }
  const std::optional<Majority> majority = find_majority(round);
  return majority ? std::pair<int, int>(majority->trace, majority->votes) : std::pair(-1, 0);
}

TEST(Majority, NeedsOneAnswerAheadOfAllOthers) {
  EXPECT_EQ(vote({"1", "2", nullptr, nullptr, nullptr, "2", "3"}), std::pair(1, 2));
  EXPECT_EQ(vote({nullptr, "1"}), std::pair(1, 1));
  EXPECT_EQ(vote({"1", "2", "2", "1", "3"}), std::pair(-1, 0));
  EXPECT_EQ(vote({nullptr, nullptr}), std::pair(-1, 0));
}

TEST(Majority, IgnoresCaseSpacesAndThousandsSeparators) {
  EXPECT_EQ(vote({"x", "1,200 Miles", "1200miles"}), std::pair(1, 2));
  EXPECT_EQ(vote({"1,2", "12"}), std::pair(-1, 0));
}

}  // namespace
}  // namespace plimsoll

#include "reason/answer.h"

#include <algorithm>
#include <array>
#include <map>

namespace plimsoll {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr size_t kNowhere = std::string_view::npos;

char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

// What lies between an opening brace, which `text` follows, and its partner.
std::optional<std::string_view> until_closing_brace(std::string_view text) {
  size_t depth = 1;
  for (size_t i = 0; i < std::min(text.size(), kLongestAnswer + 1); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '{') {
      ++depth;
    } else if (text[i] == '}' && --depth == 0) {
      return text.substr(0, i);
    }
  }
  return std::nullopt;
}

std::string_view trimmed(std::string_view text, std::string_view front, std::string_view back) {
  text.remove_prefix(std::min(text.find_first_not_of(front), text.size()));
  return text.substr(0, text.find_last_not_of(back) + 1);
}

// Without Markdown's and LaTeX's dress, or a full stop.
std::string_view undressed(std::string_view text) {
  constexpr auto kWrappers = std::to_array<std::string_view>({"\\text{", "\\textbf{", "\\mathrm{", "\\mathbf{"});
  text = trimmed(text, " \t\r\n*$`:", " \t\r\n*$`.");
  if (text.starts_with("\\(") && text.ends_with("\\)")) return undressed(text.substr(2, text.size() - 4));
  for (const std::string_view wrapper : kWrappers) {
    if (!text.starts_with(wrapper)) continue;
    const std::optional<std::string_view> inside = until_closing_brace(text.substr(wrapper.size()));
    if (inside && wrapper.size() + inside->size() + 1 == text.size()) return undressed(*inside);
  }
  return text;
}

std::string_view last_boxed(std::string_view reply) {
  constexpr std::string_view kBoxed = "\\boxed{";
  for (size_t at = reply.rfind(kBoxed); at != kNowhere; at = at == 0 ? kNowhere : reply.rfind(kBoxed, at - 1)) {
    const std::string_view answer = undressed(until_closing_brace(reply.substr(at + kBoxed.size())).value_or(""));
    if (!answer.empty()) return answer;
  }
  return {};
}

// `rest` follows the word "answer".
std::string_view stated_answer(std::string_view rest, bool cut_short) {
  rest.remove_prefix(std::min(rest.find_first_not_of('*'), rest.size()));
  if (rest.starts_with(" is") && rest.find_first_of(" :\r\n", 3) == 3) {
    rest.remove_prefix(3);
  } else if (!rest.starts_with(':')) {
    return {};
  }
  rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n:*"), rest.size()));
  const std::string_view near = rest.substr(0, kLongestAnswer + 2);
  const size_t end = std::min(near.find('\n'), near.find(". "));
  if (end == kNowhere && cut_short) return {};
  const std::string_view sentence = rest.substr(0, end);
  return sentence.size() <= kLongestAnswer ? undressed(sentence) : std::string_view();
}

std::string_view last_stated(std::string_view reply, bool cut_short) {
  constexpr std::string_view kWord = "answer";
  for (std::string_view before = reply; !before.empty();) {
    const auto word = std::ranges::find_end(before, kWord, {}, lower);
    if (word.empty()) break;
    before = {before.begin(), word.begin()};
    const std::string_view answer = stated_answer(reply.substr(before.size() + kWord.size()), cut_short);
    if (!answer.empty()) return answer;
  }
  return {};
}

bool separates_thousands(std::string_view text, size_t at) {
  if (text[at] != ',' || at == 0 || !is_digit(text[at - 1])) return false;
  const std::string_view after = text.substr(at + 1);
  return std::ranges::find_if_not(after, is_digit) - after.begin() == 3;
}

std::string ballot_of(std::string_view answer) {
  std::string ballot;
  for (size_t i = 0; i < answer.size(); ++i) {
    if (kSpace.find(answer[i]) == kNowhere && !separates_thousands(answer, i)) ballot += lower(answer[i]);
  }
  return ballot;
}

}  // namespace

std::optional<std::string> extract_answer(std::string_view reply, bool cut_short) {
  std::string_view answer = last_boxed(reply);
  if (answer.empty()) answer = last_stated(reply, cut_short);
  return answer.empty() ? std::nullopt : std::optional<std::string>(answer);
}

std::optional<Majority> find_majority(std::span<const Trace> round) {
  std::map<std::string, Majority> counts;
  uint32_t most = 0;
  for (uint32_t i = 0; i < round.size(); ++i) {
    if (!round[i].answer) continue;
    most = std::max(most, ++counts.try_emplace(ballot_of(*round[i].answer), Majority{i, 0}).first->second.votes);
  }
  const auto leads = [&](const auto& count) { return count.second.votes == most; };
  if (std::ranges::count_if(counts, leads) != 1) return std::nullopt;
  return std::ranges::find_if(counts, leads)->second;
}

}  // namespace plimsoll

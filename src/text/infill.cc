#include "text/infill.h"

#include <algorithm>
#include <array>

#include "base/errors.h"

namespace plimsoll {
namespace {

// The tokens before the first text, between the two, and after the second.
struct Markers {
  std::string_view first, second, last;
  bool suffix_first = false;
};

constexpr auto kMarkers = std::to_array<Markers>({
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},
    {"<fim-prefix>", "<fim-suffix>", "<fim-middle>"},
    {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},
    {"<\uFF5Cfim\u2581begin\uFF5C>", "<\uFF5Cfim\u2581hole\uFF5C>", "<\uFF5Cfim\u2581end\uFF5C>"},
    {"[SUFFIX]", "[PREFIX]", "", true},
});

const Markers* markers_of(const Tokenizer& tokenizer) {
  const auto found = std::ranges::find_if(kMarkers, [&](const Markers& markers) {
    return tokenizer.find(markers.first) && tokenizer.find(markers.second) &&
           (markers.last.empty() || tokenizer.find(markers.last));
  });
  return found == kMarkers.end() ? nullptr : &*found;
}

}  // namespace

bool can_infill(const Tokenizer& tokenizer) { return markers_of(tokenizer) != nullptr; }

Result<std::vector<Token>> infill_prompt(const Tokenizer& tokenizer, const Infill& infill) {
  const Markers* markers = markers_of(tokenizer);
  if (markers == nullptr)
    return bad_usage("this model has no tokens for filling in a middle; leave out the suffix, or take a code model");
  std::vector<Token> prompt;
  if (tokenizer.adds_bos()) prompt.push_back(*tokenizer.bos());
  const auto add = [&](std::string_view marker, const std::string& text) -> Status {
    if (const std::optional<Token> token = marker.empty() ? std::nullopt : tokenizer.find(marker))
      prompt.push_back(*token);
    TRY_ASSIGN(const std::vector<Token> tokens, tokenizer.encode(MarkedText{{text, false}}));
    prompt.insert(prompt.end(), tokens.begin(), tokens.end());
    return {};
  };
  constexpr std::string_view kFileSeparator = "<|file_sep|>";
  for (const auto& [name, text] : infill.other_files) TRY(add(kFileSeparator, name + "\n" + text + "\n"));
  if (!infill.other_files.empty()) TRY(add(kFileSeparator, "\n"));
  TRY(add(markers->first, markers->suffix_first ? infill.suffix : infill.prefix));
  TRY(add(markers->second, markers->suffix_first ? infill.prefix : infill.suffix));
  TRY(add(markers->last, ""));
  return prompt;
}

}  // namespace plimsoll

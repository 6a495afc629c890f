// GGUF stores only a name for how a byte-level vocabulary splits text. This is what each name stands for.
#pragma once

#include <array>
#include <string_view>

#include "plimsoll/result.h"

namespace plimsoll::tokenizing {

inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

struct PublishedStyle {
  std::array<std::string_view, 4> names;
  std::array<std::string_view, 6> patterns;  // each splits what the one before leaves
  bool whole_words_first = false;
  bool adds_bos = false;         // unless the file says
  bool may_omit_merges = false;  // ids then give the order of merging, as in tiktoken
};

Result<PublishedStyle> published_style(std::string_view name);

}  // namespace plimsoll::tokenizing

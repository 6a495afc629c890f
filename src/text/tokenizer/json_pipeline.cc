#include "text/tokenizer/json_pipeline.h"

#include <algorithm>

#include "base/errors.h"
#include "text/tokenizer/published_styles.h"

namespace plimsoll::tokenizing {
namespace {

Error unsupported(std::string_view what, std::string_view name) {
  return bad_model("tokenizer.json has the {} {:?}, which is not supported", what, name.substr(0, 80));
}

Status read_normalizer(const JsonNode& node, Normalizer& out) {
  if (!node.exists()) return {};
  const std::string_view type = node.text("type");
  if (type == "Sequence") {
    for (size_t i = 0; node["normalizers"][i].exists(); ++i) TRY(read_normalizer(node["normalizers"][i], out));
  } else if (type == "NFC") {
    out.composes = true;
  } else if (type == "Prepend" && node.text("prepend") == kSpaceMark && !out.prefixes_mark) {
    out.prefixes_mark = true;
  } else if (type == "Replace" && node.text("pattern.String") == " " && node.text("content") == kSpaceMark) {
    out.marks_spaces = true;
  } else {
    return unsupported("normalizer", type);
  }
  return {};
}

Result<SplitBehavior> split_behavior(std::string_view name) {
  if (name == "Isolated") return SplitBehavior::kIsolated;
  if (name == "Removed") return SplitBehavior::kRemoved;
  if (name == "MergedWithPrevious") return SplitBehavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return SplitBehavior::kMergedWithNext;
  if (name == "Contiguous") return SplitBehavior::kContiguous;
  return unsupported("Split behavior", name);
}

Status read_split(const JsonNode& node, std::vector<PreTokenizerStep>& steps) {
  TRY_ASSIGN(const SplitBehavior behavior, split_behavior(node.text("behavior")));
  std::string pattern(node.text("pattern.Regex"));
  if (pattern.empty()) pattern = Pattern::literal(node.text("pattern.String"));
  if (pattern.empty()) return bad_model("tokenizer.json has a Split without a pattern");
  steps.emplace_back(Split{std::move(pattern), behavior, node.flag("invert").value_or(false)});
  return {};
}

Status read_metaspace(const JsonNode& node, std::vector<PreTokenizerStep>& steps) {
  if (node.text("replacement") != kSpaceMark) return unsupported("Metaspace replacement", node.text("replacement"));
  const std::string_view scheme = node.text("prepend_scheme");
  MarkSpaces mark;
  if (scheme == "never" || node.flag("add_prefix_space") == false) {
    mark.prefix = MarkSpaces::Prefix::kNever;
  } else if (scheme == "first") {
    mark.prefix = MarkSpaces::Prefix::kFirst;
  } else if (scheme != "always" && !scheme.empty()) {
    return unsupported("Metaspace prepend_scheme", scheme);
  }
  steps.emplace_back(mark);
  if (node.flag("split").value_or(true)) {
    steps.emplace_back(Split{std::string(kSpaceMark), SplitBehavior::kMergedWithNext});
  }
  return {};
}

Status read_pre_tokenizer(const JsonNode& node, Description& out) {
  if (!node.exists()) return {};
  const std::string_view type = node.text("type");
  // A later step would see the printable letters, and we never spell the text in those.
  if (out.alphabet == Alphabet::kBytes) return unsupported("step after ByteLevel", type);
  if (type == "Split") return read_split(node, out.steps);
  if (type == "Metaspace") return read_metaspace(node, out.steps);
  if (type == "Sequence") {
    for (size_t i = 0; node["pretokenizers"][i].exists(); ++i) TRY(read_pre_tokenizer(node["pretokenizers"][i], out));
  } else if (type == "Digits") {
    out.steps.emplace_back(Split{node.flag("individual_digits").value_or(false) ? R"(\p{N})" : R"(\p{N}+)"});
  } else if (type == "ByteLevel") {
    out.alphabet = Alphabet::kBytes;
    if (node.flag("add_prefix_space").value_or(true)) out.steps.emplace_back(PrefixSpace());
    if (node.flag("use_regex").value_or(true)) out.steps.emplace_back(Split{std::string(kGpt2Pattern)});
  } else {
    return unsupported("pre-tokenizer", type);
  }
  return {};
}

}  // namespace

Status read_pipeline(const JsonNode& root, Description& out) {
  out.alphabet = Alphabet::kCharacters;
  TRY(read_normalizer(root["normalizer"], out.normalizer));
  TRY(read_pre_tokenizer(root["pre_tokenizer"], out));
  if (out.normalizer.prefixes_mark && !out.normalizer.marks_spaces) return unsupported("lone normalizer", "Prepend");
  const bool marks_spaces = out.normalizer.marks_spaces || std::ranges::any_of(out.steps, [](const auto& step) {
                              return std::holds_alternative<MarkSpaces>(step);
                            });
  if (marks_spaces == (out.alphabet == Alphabet::kBytes)) {
    return bad_model("tokenizer.json must be either byte-level or in SentencePiece's style");
  }
  return {};
}

}  // namespace plimsoll::tokenizing

#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/errors.h"

namespace plimsoll::tokenizing {
namespace {

constexpr size_t kMostPatternBytes = 4096;
constexpr uint32_t kMostSearchHeapKiB = 256;

// The published patterns step back over a run of characters a few times at most. This stops the ones that explode.
constexpr uint64_t kStepsPerSearch = 100'000;
constexpr uint64_t kStepsPerByte = 64;

// PCRE2 counts U+180E as a space, and punctuation that Han shares with other scripts as Han. Oniguruma does neither.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kDialectDifferences{{
    {R"(\s)", R"(\p{White_Space})"},
    {R"(\S)", R"(\P{White_Space})"},
    {R"(\p{Han})", R"(\p{sc=Han})"},
}};

std::string in_pcre2_dialect(std::string_view source) {
  // As DeepSeek writes it, this is tried afresh from each space of a run that does not end the line.
  if (source == R"(\s+$)") source = R"(\s+$|\s+(*SKIP)(*FAIL))";
  std::string out;
  while (!source.empty()) {
    const auto* difference =
        std::ranges::find_if(kDialectDifferences, [&](const auto& pair) { return source.starts_with(pair.first); });
    const bool differs = difference != kDialectDifferences.end();
    const std::string_view taken = differs ? difference->first : source.substr(0, source[0] == '\\' ? 2 : 1);
    out += differs ? difference->second : taken;
    source.remove_prefix(taken.size());
  }
  return out;
}

std::string describe(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

Bytes compiled_size(const pcre2_code* code) {
  size_t size = 0;
  pcre2_pattern_info(code, PCRE2_INFO_SIZE, &size);
  return Bytes(size);
}

}  // namespace

void FreePcre2::operator()(pcre2_code* code) const { pcre2_code_free(code); }
void FreePcre2::operator()(pcre2_match_data* data) const { pcre2_match_data_free(data); }
void FreePcre2::operator()(pcre2_match_context* context) const { pcre2_match_context_free(context); }

Result<Pattern> Pattern::compile(std::string_view source) {
  if (source.size() > kMostPatternBytes) {
    return bad_model("a pre-tokenizer pattern has {} bytes; the most is {}", source.size(), kMostPatternBytes);
  }
  const std::string translated = in_pcre2_dialect(source);
  uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  if (source.find("&&") != std::string_view::npos) options |= PCRE2_ALT_EXTENDED_CLASS;
  int error = 0;
  PCRE2_SIZE offset = 0;
  Pattern pattern;
  pattern.code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(), options, &error,
                                    &offset, nullptr));
  if (!pattern.code_) return bad_model("the pre-tokenizer pattern {:?} is invalid: {}", source, describe(error));
  // Where the system forbids making machine code, PCRE2 interprets the pattern.
  pcre2_jit_compile(pattern.code_.get(), PCRE2_JIT_COMPLETE);
  return pattern;
}

std::string Pattern::literal(std::string_view text) {
  std::string out;
  for (const char byte : text) {
    if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos) out += '\\';
    out += byte;
  }
  return out;
}

Bytes Pattern::heap_bytes() const { return KiB(8) + compiled_size(code_.get()) * 32; }
Bytes Pattern::compiling_heap_bytes() const { return KiB(64) + compiled_size(code_.get()) * 256; }

Searcher::Searcher() : data_(pcre2_match_data_create(1, nullptr)), context_(pcre2_match_context_create(nullptr)) {}

Result<std::optional<TextRange>> Searcher::find(const Pattern& pattern, std::string_view text, size_t from) {
  if (!data_ || !context_) return failed("there is no memory left to split the text");
  const uint64_t steps = kStepsPerSearch + kStepsPerByte * (text.size() - from);
  pcre2_set_match_limit(context_.get(), std::min<uint64_t>(steps, std::numeric_limits<uint32_t>::max()));
  pcre2_set_heap_limit(context_.get(), kMostSearchHeapKiB);
  const int outcome = pcre2_match(pattern.code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                  PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
  if (outcome == PCRE2_ERROR_NOMATCH) return std::optional<TextRange>();
  if (outcome < 0) return bad_model("the model's pre-tokenizer pattern cannot split this text: {}", describe(outcome));
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data_.get());
  if (bounds[0] < from || bounds[1] < bounds[0]) return bad_model("the model's pre-tokenizer pattern runs backwards");
  return std::optional(TextRange{bounds[0], bounds[1]});
}

}  // namespace plimsoll::tokenizing

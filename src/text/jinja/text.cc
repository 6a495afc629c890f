#include "text/jinja/text.h"

#include <algorithm>

namespace plimsoll::jinja {

Text Text::between(size_t begin, size_t end) const {
  if (begin >= end) return {};
  const auto first = std::ranges::upper_bound(flips_, origin_ + begin);
  const auto last = std::ranges::lower_bound(flips_, origin_ + end);
  const bool flipped = (first - flips_.begin()) % 2 != 0;
  Text part(bytes_.substr(begin, end - begin), starts_trusted_ != flipped, {first, last});
  part.origin_ = origin_ + static_cast<uint32_t>(begin);
  return part;
}

Text Text::span(size_t index) const {
  const size_t begin = index == 0 ? 0 : flips_[index - 1] - origin_;
  const size_t end = index == flips_.size() ? size() : flips_[index] - origin_;
  return {bytes_.substr(begin, end - begin), starts_trusted_ != (index % 2 != 0)};
}

void TextBuffer::reserve(uint64_t size) {
  RenderBudget::check_text(size);
  bytes_.reserve(size);
}

void TextBuffer::append(const Text& text) {
  for (size_t i = 0; i < text.span_count(); ++i) {
    const Text span = text.span(i);
    append_span(span.bytes(), span.wholly_trusted());
  }
}

void TextBuffer::append_repeated(const Text& text, int64_t times) {
  if (text.empty() || times <= 0) return;
  RenderBudget::check_text((Bytes(text.size()) * static_cast<uint64_t>(times)).count());
  for (int64_t i = 0; i < times; ++i) append(text);
}

void TextBuffer::append_span(std::string_view bytes, bool trusted) {
  if (bytes.empty()) return;
  RenderBudget::check_text(bytes_.size() + bytes.size());
  RenderBudget::spend_on_copy(bytes.size());
  const bool ends_trusted = starts_trusted_ != (flips_.size() % 2 != 0);
  if (bytes_.empty()) {
    starts_trusted_ = trusted;
  } else if (trusted != ends_trusted) {
    flips_.push_back(static_cast<uint32_t>(bytes_.size()));
  }
  bytes_.append(bytes);
}

}  // namespace plimsoll::jinja

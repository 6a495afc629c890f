#include "cli/keyboard.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/errors.h"
#include "base/utf8.h"

namespace plimsoll::cli {
namespace {

// A terminal that was asked to puts these around a paste.
constexpr std::string_view kPasteStart = "\033[200~", kPasteEnd = "\033[201~";
constexpr char kEndOfInput = 4;  // Ctrl-D
constexpr size_t kLongestInline = 256;
constexpr size_t kReadSize = 4096;
// In milliseconds: a gap that ends a burst of input, and one after which a paste's end mark is given up on.
constexpr int kGap = 50, kLongGap = 5000;

bool is_line_end(char byte) { return byte == '\n' || byte == '\r'; }
bool is_control(char byte) { return static_cast<unsigned char>(byte) < ' ' || byte == 0x7F; }

// The length of the start that holds no editing key.
size_t text_size(std::string_view bytes) {
  const auto is_key = [](char byte) { return is_control(byte) && !is_line_end(byte) && byte != '\t'; };
  return static_cast<size_t>(std::ranges::find_if(bytes, is_key) - bytes.begin());
}

// The terminal may swap CR and LF, so a pair in either order is one line end.
std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    plain += is_line_end(text[i]) ? '\n' : text[i];
    if (is_line_end(text[i]) && i + 1 < text.size() && is_line_end(text[i + 1]) && text[i + 1] != text[i]) ++i;
  }
  return plain;
}

}  // namespace

Keyboard::Keyboard() {
  while (read_more(0)) {
  }
}

bool Keyboard::read_more(int milliseconds) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (closed_ || poll(&input, 1, milliseconds) <= 0) return false;
  std::array<char, kReadSize> buffer{};
  const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count > 0) unread_.append(buffer.data(), static_cast<size_t>(count));
  if (count == 0) unread_ += kEndOfInput;
  closed_ = count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN);
  return count > 0;
}

void Keyboard::start_message(Bytes most_bytes) {
  pastes_.clear();
  pasted_ = Bytes();
  most_bytes_ = most_bytes;
  if (unread_.empty()) read_more(0);
  typed_ahead_ = unread_.size();
}

std::optional<wchar_t> Keyboard::next(const InterruptGuard& interrupt) {
  while (keys_.empty()) {
    if (interrupt.fired() || (closed_ && unread_.empty())) return std::nullopt;
    if (!unread_.empty() || read_more(kGap)) take_keys();
  }
  const Character key = first_character(keys_);
  keys_.erase(0, std::max<size_t>(key.size, 1));
  return key.size == 0 ? L'\uFFFD' : static_cast<wchar_t>(key.code);
}

std::string Keyboard::take(size_t size) {
  std::string taken = unread_.substr(0, size);
  unread_.erase(0, size);
  typed_ahead_ -= std::min(typed_ahead_, size);
  return taken;
}

// Without marks, a paste shows by coming faster than anyone types. Short lines typed during a reply are not one.
void Keyboard::take_keys() {
  const auto is_incomplete = [&] {
    return kPasteStart.starts_with(unread_) || (unread_.size() < 4 && first_character(unread_).size == 0);
  };
  while (is_incomplete() && read_more(kGap)) {
  }
  if (unread_.starts_with(kPasteStart)) return take_marked_paste();
  const std::string_view text = std::string_view(unread_).substr(0, text_size(unread_));
  const bool has_lines = text.find_first_not_of("\r\n", text.find_first_of("\r\n")) != std::string_view::npos;
  if (text.size() > kLongestInline || (has_lines && typed_ahead_ == 0)) return take_burst();
  keys_ = take(std::max<size_t>(first_character(unread_).size, 1));
}

void Keyboard::take_marked_paste() {
  take(kPasteStart.size());
  std::string text;
  while (unread_.find(kPasteEnd) == std::string::npos) {
    add_to_paste(text, unread_.size() - std::min(unread_.size(), kPasteEnd.size()));
    if (!read_more(kLongGap)) break;
  }
  add_to_paste(text, std::min(unread_.find(kPasteEnd), unread_.size()));
  take(kPasteEnd.size());
  set_aside(text);
}

// A line end at its very end sends the message, as it would in any terminal.
void Keyboard::take_burst() {
  std::string text;
  do {
    add_to_paste(text, text_size(unread_));
  } while (unread_.empty() && read_more(kGap));
  const size_t size = text.find_last_not_of("\r\n") + 1;
  const bool sends = size < text.size() || pasted_ > most_bytes_;
  text.resize(size);
  set_aside(text);
  if (sends) keys_ += '\n';
}

// What is over the limit is still read, so that it does not become the next message.
void Keyboard::add_to_paste(std::string& text, size_t size) {
  const std::string more = take(size);
  pasted_ += Bytes(more.size());
  if (pasted_ <= most_bytes_) text += more;
}

void Keyboard::set_aside(const std::string& text) {
  if (pasted_ <= most_bytes_ && text.size() <= kLongestInline && std::ranges::none_of(text, is_control)) {
    keys_ = text;
    return;
  }
  keys_ = fmt::format("[paste {}: {}]", pastes_.size() + 1,
                      pasted_ > most_bytes_ ? "too long" : to_string(Bytes(text.size())));
  pastes_.push_back({keys_, with_plain_line_ends(text)});
}

Result<std::string> Keyboard::expand(std::string line) const {
  if (pasted_ > most_bytes_) {
    return does_not_fit("{} was pasted, and there is room for {}; paste less, or raise --context", pasted_,
                        most_bytes_);
  }
  // From the right, so that pasted text is never searched for labels.
  std::vector<std::pair<size_t, const Paste*>> found;
  for (const Paste& paste : pastes_) {
    if (const size_t place = line.find(paste.label); place != std::string::npos) found.emplace_back(place, &paste);
  }
  std::ranges::sort(found, std::greater());
  for (const auto& [place, paste] : found) line.replace(place, paste->label.size(), paste->text);
  return line;
}

}  // namespace plimsoll::cli

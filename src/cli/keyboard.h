#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/signals.h"
#include "plimsoll/bytes.h"

namespace plimsoll::cli {

// The keys that come from the terminal on standard input. A long paste is set aside, and comes as a short label: the
// line editor would act on its line ends and tabs, and hold many copies of it outside the counted heap.
class Keyboard {
 public:
  // Keeps the lines that were typed while the terminal still edited them itself.
  Keyboard();

  // Begins a message, whose pastes may come to `most_bytes`.
  void start_message(Bytes most_bytes);
  // Waits for the next key. Nothing once the terminal is gone or `interrupt` has fired.
  std::optional<wchar_t> next(const InterruptGuard& interrupt);

  bool has_pastes() const { return !pastes_.empty(); }
  // The line with its labels replaced by what was pasted.
  Result<std::string> expand(std::string line) const;

 private:
  struct Paste {
    std::string label, text;
  };

  // False if nothing came in time.
  bool read_more(int milliseconds);
  std::string take(size_t size);
  void take_keys();
  void take_marked_paste();
  void take_burst();
  void add_to_paste(std::string& text, size_t size);
  void set_aside(const std::string& text);

  std::string unread_;
  size_t typed_ahead_ = 0;  // of `unread_`, the bytes that came before the prompt
  std::string keys_;
  std::vector<Paste> pastes_;
  Bytes most_bytes_, pasted_;
  bool closed_ = false;
};

}  // namespace plimsoll::cli

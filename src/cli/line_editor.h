#pragma once

#include <memory>
#include <optional>
#include <string>

#include "plimsoll/bytes.h"

namespace plimsoll::cli {

// Reads a chat's messages from the terminal on standard input, with libedit's keys and history. While it lives the
// terminal does not gather lines itself, since it would cut each at 4,095 bytes.
class LineEditor {
 public:
  struct Message {
    std::string text;
    bool is_one_line = true;  // as a command is
  };

  static Result<LineEditor> open();
  LineEditor(LineEditor&&) noexcept;
  ~LineEditor();

  // Lines between two """ are one message, and Ctrl-C gives an empty one. Nothing when the user leaves. An error means
  // that more than `most_bytes` was pasted.
  Result<std::optional<Message>> read(Bytes most_bytes);

 private:
  struct Parts;
  Result<std::optional<std::string>> read_line(Bytes most_bytes);
  explicit LineEditor(std::unique_ptr<Parts> parts);
  std::unique_ptr<Parts> parts_;
};

}  // namespace plimsoll::cli

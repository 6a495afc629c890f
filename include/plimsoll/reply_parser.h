#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plimsoll/request.h"

namespace plimsoll {

// Reasoning comes first, then the answer and the calls. A call is kCallStart, any number of kArguments, and kCallEnd.
// A call that the reply's end cuts short has no kCallEnd, and its arguments are left as they are: not valid JSON.
struct ReplyEvent {
  enum class Kind : uint8_t {
    kReasoning,
    kAnswer,
    kCallStart,  // the text is the tool's name
    kArguments,  // the texts of one call join into a JSON object
    kCallEnd,
  };

  Kind kind = Kind::kAnswer;
  std::string text;  // whole characters; empty for kCallEnd alone

  bool operator==(const ReplyEvent&) const = default;
};

// Takes a reply apart as its tokens come.
class ReplyParser {
 public:
  struct Parts;

  explicit ReplyParser(std::unique_ptr<Parts> parts);
  ReplyParser(const ReplyParser& other);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  // The events that this token releases.
  std::vector<ReplyEvent> add(const ReplyToken& token);
  // What was held back. Call it once, however the reply ended.
  std::vector<ReplyEvent> finish();

  // The stop string that ended the answer. Once there is one, Request::on_token should return false.
  std::optional<std::string> stop_string() const;
  uint32_t calls() const;  // whole ones
  uint32_t reasoning_tokens() const;

 private:
  std::unique_ptr<Parts> parts_;
};

}  // namespace plimsoll

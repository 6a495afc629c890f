#pragma once

#include <list>
#include <span>
#include <string>
#include <vector>

#include "plimsoll/bytes.h"
#include "plimsoll/chat.h"

namespace plimsoll::server {

// The latest prompts, so that the log can say where a client changed its history, and with it lost its cached prefix.
class PromptHistory {
 public:
  static Bytes heap_bytes(uint32_t context) { return (Bytes(sizeof(Token)) * context + Bytes(128)) * (kPrompts + 1); }

  // "new", "extends #7" or "diverges from #7 at token 345".
  std::string add(uint64_t number, std::span<const Token> prompt);

 private:
  static constexpr size_t kPrompts = 8;
  struct Entry {
    uint64_t number;
    std::vector<Token> prompt;
  };
  std::list<Entry> entries_;  // the newest first
};

}  // namespace plimsoll::server

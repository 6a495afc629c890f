// The file that /save writes. docs/stored-formats.md describes it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plimsoll/conversation.h"

namespace plimsoll::cli {

struct SavedChat {
  std::optional<std::string> system;
  std::vector<ChatMessage> messages;  // the user's and the assistant's, in pairs
};

// It replaces an earlier saved chat, and no other file.
Status save_chat(const std::string& path, const SavedChat& chat);
Result<SavedChat> load_chat(const std::string& path);

}  // namespace plimsoll::cli

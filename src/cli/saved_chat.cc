#include "cli/saved_chat.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/errors.h"
#include "base/json_writer.h"
#include "cli/prompt.h"

namespace plimsoll::cli {
namespace {

constexpr int kVersion = 1;
constexpr const char* kFormat = "plimsoll-chat";

void write_chat(JsonWriter& json, const SavedChat& chat) {
  json.object().field("format", kFormat).field("version", kVersion).list("messages");
  if (chat.system) json.object().field("role", "system").field("content", *chat.system).end();
  for (const ChatMessage& message : chat.messages) {
    json.object().field("role", message.role == Role::kUser ? "user" : "assistant").field("content", message.content);
    if (!message.reasoning.empty()) json.field("reasoning_content", message.reasoning);
    json.end();
  }
  json.end_line();
}

}  // namespace

Status save_chat(const std::string& path, const SavedChat& chat) {
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored) && !load_chat(path).ok())
    return bad_usage("{} is there already, and is no saved chat; give another name", path);
  std::string unfinished = path + ".XXXXXX";
  FILE* file = fdopen(mkstemp(unfinished.data()), "w");
  if (file == nullptr) return failed("cannot write to the folder of {}; give another name", path);
  const auto put = [&](std::string_view bytes) {
    return std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  };
  JsonWriter json(put);
  write_chat(json, chat);
  const bool is_whole = json.flush() && std::fflush(file) == 0 && fsync(fileno(file)) == 0;
  if (std::fclose(file) == 0 && is_whole && std::rename(unfinished.c_str(), path.c_str()) == 0) return {};
  const Error error = failed("cannot write {}: {}", path, describe_errno(errno));
  std::remove(unfinished.c_str());
  return error;
}

Result<SavedChat> load_chat(const std::string& path) try {
  TRY_ASSIGN(const std::string text, read_text(path));
  const auto root = nlohmann::json::parse(text);
  if (root.at("format") != kFormat) return bad_usage("{} is no saved chat", path);
  if (root.at("version") != kVersion) return bad_usage("{} was saved by a later Plimsoll; upgrade to load it", path);
  SavedChat chat;
  for (const nlohmann::json& message : root.at("messages")) {
    const bool is_users_turn = chat.messages.size() % 2 == 0;
    if (message.at("role") == "system" && chat.messages.empty()) {
      chat.system = message.at("content").get<std::string>();
    } else if (message.at("role") == (is_users_turn ? "user" : "assistant")) {
      chat.messages.push_back({is_users_turn ? Role::kUser : Role::kAssistant, message.at("content"),
                               message.value("reasoning_content", "")});
    } else {
      return bad_usage("in {}, the user and the assistant do not take turns", path);
    }
  }
  if (chat.messages.size() % 2 != 0) return bad_usage("in {}, the last message has no reply", path);
  return chat;
} catch (const nlohmann::json::exception& error) {
  return bad_usage("{} is no saved chat ({})", path, error.what());
}

}  // namespace plimsoll::cli

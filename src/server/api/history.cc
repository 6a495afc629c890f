#include "server/api/history.h"

#include <openssl/evp.h>

#include <algorithm>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "server/limits.h"

namespace plimsoll::server {
namespace {

constexpr size_t kLongestType = 40;
constexpr const char* kOnlyText = "this server reads only text";

// The text in a URL such as data:text/plain;base64,SGk=
std::optional<std::string> text_in_data_url(std::string_view url) {
  constexpr std::string_view kCoding = ";base64,";
  const size_t coding = url.find(kCoding);
  if (!url.starts_with("data:text/") || coding == std::string_view::npos) return {};
  const std::string_view code = url.substr(coding + kCoding.size());
  if (code.size() % 4 != 0) return {};
  std::string text(code.size() / 4 * 3, '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<uint8_t*>(text.data()),
                                   reinterpret_cast<const uint8_t*>(code.data()), static_cast<int>(code.size()));
  if (size != static_cast<int>(text.size())) return {};
  text.resize(text.size() - code.ends_with("=") - code.ends_with("=="));  // OpenSSL counts the padding
  return is_utf8(text) ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace

void Content::add(const Field& content) {
  content.is_list() ? content.for_each([&](const Field& part) { add_part(part); }) : add_part(content);
}

void Content::add_part(const Field& part) {
  const Field type = part.find("type");
  const auto add_member = [&](const char* key) { add_paragraph(part.find(key).any_text(), text); };
  if (!type.is_text()) {
    if (part.present() && !part.is_text() && !oddity) oddity = {type, kOnlyText};
    return add_paragraph(part.any_text(), text);
  }
  const std::string_view kind = type.text();
  if (kind == "text" || kind.ends_with("_text")) {
    if (!part["text"].present() && !oddity) oddity = {part["text"], kOnlyText};
    return add_member("text");
  }
  if (kind == "thinking" || kind == "redacted_thinking" || kind == "reasoning") {
    return add_paragraph(Content(part[kind] | part["text"]).text, reasoning);
  }
  if (kind == "refusal") return add_member("refusal");
  if (kind == "tool_reference") return add_member("tool_name");
  if (kind == "search_result") {
    add_member("title");
    add_member("source");
    return add(part["content"]);
  }
  if (kind == "document" && add_document(part)) return;
  if (kind == "file" && add_file(part["file"])) return;
  if (kind == "input_file" && add_file(part)) return;
  leave_out(type, kOnlyText);
  add_member("text");
}

bool Content::add_document(const Field& document) {
  const Field source = document["source"];
  const std::string kind = source.find("type").any_text();
  if (kind != "text" && kind != "content") return false;
  add_paragraph(document["title"].any_text(), text);
  add_paragraph(document["context"].any_text(), text);
  add(source["data"] | source["content"]);
  return true;
}

bool Content::add_file(const Field& file) {
  const Field data = file.find("file_data");
  const std::optional<std::string> read = data.is_text() ? text_in_data_url(data.text()) : std::nullopt;
  if (!read) return false;
  add_paragraph(file["filename"].any_text(), text);
  add_paragraph(*read, text);
  return true;
}

void Content::leave_out(const Field& type, const char* remedy) {
  add_paragraph("[" + std::string(whole_characters(type.any_text(), kLongestType)) + " left out: not readable here]",
                text);
  if (!oddity) oddity = {type, remedy};
}

ChatMessage& History::add(Role role, Content content) {
  has_turns_ = has_turns_ || role != Role::kSystem;
  if (!has_turns_ && content.oddity) content.oddity->field.refuse_value(content.oddity->remedy);
  if (role == Role::kUser) {
    newest_ = chat_.messages.size();
    oddity_ = std::move(content.oddity);
  }
  return chat_.messages.emplace_back(ChatMessage{role, std::move(content.text), std::move(content.reasoning)});
}

ChatMessage& History::add(const Field& role, Content content) {
  const std::string name = role.any_text();
  if (name == "system" || name == "developer") return add(Role::kSystem, std::move(content));
  if (name == "assistant") return add(Role::kAssistant, std::move(content));
  if (name == "tool" || name == "function") return add(Role::kTool, std::move(content));
  if (name != "user") {
    if (!name.empty()) content.text.insert(0, std::string(whole_characters(name, kLongestType)) + ": ");
    content.oddity = {role, "use system, developer, user, assistant or tool"};
  }
  return add(Role::kUser, std::move(content));
}

ChatMessage& History::add_result(const Field& call_id, const Field& content) {
  ChatMessage& result = add(Role::kTool, Content(content));
  result.call_id = call_id.any_text();
  return result;
}

ChatMessage& History::assistant_turn() {
  const bool is_open = !chat_.messages.empty() && chat_.messages.back().role == Role::kAssistant;
  return is_open ? chat_.messages.back() : add(Role::kAssistant, {});
}

void History::finish(const Field& body, bool by_default) {
  continue_last_message(body, by_default);
  if (!oddity_) return;
  const auto is_system = [](const ChatMessage& message) { return message.role == Role::kSystem; };
  if (std::all_of(chat_.messages.begin() + newest_ + 1, chat_.messages.end(), is_system)) {
    oddity_->field.refuse_value(oddity_->remedy);
  }
}

void History::continue_last_message(const Field& body, bool by_default) {
  const auto setting = [&](const char* key) { return body[key] | body["chat_template_kwargs"][key]; };
  const Field continues = setting("continue_final_message"), new_turn = setting("add_generation_prompt");
  if (continues.flag() && continues.flag() == new_turn.flag()) {
    return new_turn.refuse("must be the opposite of continue_final_message; leave out one of them");
  }
  const bool asked = continues.flag() == true || new_turn.flag() == false;
  if (!asked && (!by_default || continues.present() || new_turn.present())) return;

  std::vector<ChatMessage>& messages = chat_.messages;
  const bool can = !messages.empty() && messages.back().role == Role::kAssistant && messages.back().calls.empty();
  if (asked && (!can || (messages.back().content.empty() && !messages.back().reasoning.empty()))) {
    (continues | new_turn).refuse("can continue only an answer; end with an assistant message of text and no calls");
  }
  if (!can) return;
  chat_.answer_start = std::move(messages.back().content);
  chat_.answer_reasoning = std::move(messages.back().reasoning);
  messages.pop_back();
}

void add_paragraph(std::string_view paragraph, std::string& text) {
  if (!text.empty() && !paragraph.empty()) text += '\n';
  text += paragraph;
}

std::string past_tool_name(const Field& name) {
  const std::string text = name.any_text();
  return text.empty() ? "unnamed" : std::string(whole_characters(text, kLongestName));
}

std::string custom_arguments(const Field& input) {
  return R"({"input":)" + (input.present() ? input.json() : R"("")") + "}";
}

}  // namespace plimsoll::server

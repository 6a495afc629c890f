// A chat in which the model may call a tool, is given the result, and then answers.
#include <plimsoll/chat_request.h>
#include <plimsoll/engine.h>
#include <plimsoll/hub.h>

#include <chrono>

#include "or_exit.h"

using plimsoll::Role;
using Kind = plimsoll::ReplyEvent::Kind;

constexpr int kMostTurns = 4;

// `call.arguments` is a JSON object that fits the tool's schema. This tool takes none.
std::string run_tool(const plimsoll::ToolCall& call) {
  const std::chrono::year_month_day today(floor<std::chrono::days>(std::chrono::system_clock::now()));
  const std::string year = std::to_string(static_cast<int>(today.year()));
  std::cerr << '[' << call.name << ' ' << call.arguments << " gave " << year << "]\n";
  return year;
}

void show(const plimsoll::ReplyEvent& event) {
  if (event.kind == Kind::kReasoning) std::cerr << event.text;
  if (event.kind == Kind::kAnswer) std::cout << event.text << std::flush;
}

int main(int count, char** words) {
  if (count != 4) fail("usage: chat MODEL MEMORY QUESTION");
  const std::string path = plimsoll::is_hub_name(words[1]) ? or_exit(plimsoll::pull(words[1])) : words[1];
  const plimsoll::Model model = or_exit(plimsoll::Model::open(path));
  plimsoll::Options options;
  options.memory = or_exit(plimsoll::parse_size(words[2], {}));
  options.host_items = {{"this program and its libraries", plimsoll::MiB(32)}};
  options.host_heap = plimsoll::chat_running_heap_bytes();
  plimsoll::Engine engine = or_exit(plimsoll::Engine::load(model, options));

  plimsoll::Conversation conversation;
  conversation.tools.push_back({.name = "current_year", .description = "Tells which year it is."});
  conversation.messages.push_back({.role = Role::kUser, .content = words[3]});
  for (int turn = 0; turn < kMostTurns; ++turn) {
    plimsoll::ChatRequest chat = or_exit(plimsoll::prepare_chat(model, conversation));
    const plimsoll::ChatMessage reply = or_exit(plimsoll::generate_chat(engine, std::move(chat), show)).message;
    if (reply.calls.empty()) {
      std::cout << '\n';
      return 0;
    }
    conversation.messages.push_back(reply);
    for (const plimsoll::ToolCall& call : reply.calls) {
      conversation.messages.push_back({.role = Role::kTool, .content = run_tool(call), .call_id = call.id});
    }
  }
  fail("the model calls tools and never answers");
}

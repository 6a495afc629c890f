// Answers a question within a memory limit, and prints the reply as it comes.
#include <plimsoll/engine.h>
#include <plimsoll/hub.h>

#include "or_exit.h"

int main(int count, char** words) {
  if (count != 4) fail("usage: generate MODEL MEMORY QUESTION");
  const std::string path = plimsoll::is_hub_name(words[1]) ? or_exit(plimsoll::pull(words[1])) : words[1];
  const plimsoll::Model model = or_exit(plimsoll::Model::open(path));

  plimsoll::Options options;
  options.memory = or_exit(plimsoll::parse_size(words[2], {}));
  // With a line for the program around it, the limit covers the whole process.
  options.host_items = {{"this program and its libraries", plimsoll::MiB(32)}};
  plimsoll::Engine engine = or_exit(plimsoll::Engine::load(model, options));

  const plimsoll::Message question{"user", words[3]};
  plimsoll::Request request;
  request.prompt = or_exit(model.vocabulary().chat_prompt({&question, 1}));
  request.max_tokens = 64;
  request.sampling.temperature = 0;
  request.on_text = [](std::string_view text) { std::cout << text << std::flush; };
  or_exit(engine.generate(std::move(request)));
  std::cout << '\n';
}
